name: defects/no-fsync
description: The members have `--unsafe-no-fsync`, so a power cut loses writes that they acknowledged.
tags: [defect, slow]
breaks: recovery/power-loss
target: statefulset
parameters: {no-fsync: "true"}
must-fail: {check: durability, also: [linearizability, watches, one-leader, cluster-id, members-agree, no-panic]}
