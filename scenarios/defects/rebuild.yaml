name: defects/rebuild
description: After a loss of quorum, the operator creates a new, empty cluster.
tags: [defect, slow]
breaks: core/majority-loss
parameters: {defects: [rebuild]}
must-fail: {check: same-cluster, cause: cluster-rebuilt-empty, also: [cluster-id, durability, linearizability, watches]}
