name: defects/scale-down-deletes-claims
description: The StatefulSet deletes the claims of the pods that it scales away.
tags: [defect, slow]
breaks: recovery/scale-to-zero
target: statefulset
parameters: {claim-retention: {whenScaled: Delete}}
must-fail: {check: same-data, cause: cluster-rebuilt-empty, says: 0 of the 20 keys, also: [durability, linearizability, watches, one-leader]}
