name: defects/returns-to-drained-node
description: There is no PodDisruptionBudget, and the members tolerate a cordon, so a drain costs the quorum for only a few seconds.
tags: [defect, slow]
breaks: core/drain-while-ill
parameters: {defects: [no-disruption-budget], pod-policy: {tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]}}
must-fail: {check: budget, says: majority-down, cause: drain-broke-quorum}
