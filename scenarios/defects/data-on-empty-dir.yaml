name: defects/data-on-empty-dir
description: The members keep their data in an emptyDir, so it goes with their pods.
tags: [defect, slow]
breaks: recovery/all-restart
target: statefulset
parameters: {data-volume: scratch}
must-fail: {check: same-data, cause: cluster-rebuilt-empty, says: 0 of the 20 keys, also: [durability, linearizability, watches, one-leader]}
