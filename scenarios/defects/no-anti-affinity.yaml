name: defects/no-anti-affinity
description: Nothing keeps the members on separate nodes.
tags: [defect, slow]
breaks: core/spread
parameters: {defects: [no-anti-affinity]}
must-fail: {check: spread, says: no anti-affinity}
