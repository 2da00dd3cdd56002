name: findings/compaction-panics-at-stop
description: A member that is stopped during a physical compaction closes its database, and then panics when it commits.
tags: [etcd-bug, slow]
lab: containers
etcd: {members: 1, version: 3.5.30, tls: mutual}
workload: none
must-fail: {check: no-panic, says: nil pointer dereference, hit-rate: 7/10, tries: 12}
steps:
  # etcd compacts 1,000 revisions at a time, and pauses in between.
  - put: {key: /bulk, value: x, times: 20000, give-up-after: 1m}
  - compact: {revision: latest, give-up-after: 20ms}
  - restart: etcd-0
  - expect: {recovered: true, within: 30s}
