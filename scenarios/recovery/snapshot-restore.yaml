name: recovery/snapshot-restore
description: The cluster is restored from an earlier snapshot. It then holds exactly the snapshot's data, without the later writes.
lab: containers
etcd: {members: 3, tls: mutual}
workload: mixed
steps:
  - wait: 1s
  - snapshot: early
  - wait: 1s
  - restore: early
  - expect: {healthy-members: 3, same-data: true, within: 20s, measure: restored}
  - wait: 1s
