name: defects/no-disruption-budget
description: There is no PodDisruptionBudget, so a drain can evict any number of members.
tags: [defect, slow]
breaks: core/drain-while-ill
parameters: {defects: [no-disruption-budget]}
must-fail: {check: quorum, cause: drain-broke-quorum}
