name: defects/orphans
description: Deleting the cluster leaves its Services, Secrets and PodDisruptionBudget behind.
tags: [defect, slow]
breaks: core/clean-deletion
parameters: {defects: [orphans]}
must-fail: {check: leftovers, cause: objects-left-behind}
