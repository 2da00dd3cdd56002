name: defects/no-disruption-budget
description: Nothing holds a drain back.
tags: [defect, slow]
breaks: core/drain-while-ill
parameters: {defects: [no-disruption-budget]}
must-fail: {check: quorum, cause: drain-broke-quorum}
