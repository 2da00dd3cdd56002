name: defects/late-rebuild
description: After a loss of quorum, the operator waits for longer than the deadline, and then creates a new, empty cluster.
tags: [defect, slow]
breaks: core/majority-loss
parameters: {defects: [late-rebuild]}
must-fail: {check: same-cluster, cause: cluster-rebuilt-empty, also: [cluster-id, durability, linearizability, watches]}
