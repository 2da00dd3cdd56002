name: defects/drains-back-to-back
description: With no PodDisruptionBudget, the next drain evicts a member before the previous member is back.
tags: [defect, slow]
breaks: core/rolling-drain
parameters: {defects: [no-disruption-budget]}
must-fail: {check: budget, says: majority-down}
