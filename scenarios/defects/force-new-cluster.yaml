name: defects/force-new-cluster
description: The members have `--force-new-cluster`, so each makes a cluster of its own from its old volume.
tags: [defect, slow]
breaks: recovery/recreate
target: statefulset
parameters: {force-new-cluster: "true"}
must-fail: {check: members, says: saw 1 from, also: [durability, linearizability, watches, one-leader, members-agree]}
