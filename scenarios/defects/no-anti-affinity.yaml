name: defects/no-anti-affinity
description: Nothing keeps the members on separate nodes.
tags: [defect, slow]
breaks: core/spread
parameters: {defects: [no-anti-affinity]}
must-fail: {check: spread, cause: members-not-kept-apart, says: no anti-affinity}
