name: defects/restore-to-wrong-folder
description: The snapshot is restored into a folder that etcd does not read, so the members start empty.
tags: [defect, slow]
breaks: recovery/s3-restore
target: statefulset
parameters: {restore-to: /var/etcd/default.etcd}
must-fail: {check: same-data, says: 0 of the 20 keys, also: [durability, linearizability, watches]}
