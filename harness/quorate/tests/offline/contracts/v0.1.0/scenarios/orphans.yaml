name: defects/orphans
description: Services, secrets and the disruption budget outlive the cluster.
tags: [defect, slow]
breaks: core/clean-deletion
parameters: {defects: [orphans]}
must-fail: {check: leftovers, cause: objects-left-behind}
