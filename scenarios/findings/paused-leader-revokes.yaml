name: findings/paused-leader-revokes
description: A leader that resumes after a pause revokes leases that the new leader has renewed.
tags: [etcd-bug, slow]
lab: containers
etcd: {version: 3.5.30}
workload: cilium
must-fail: {check: leases, says: before its time, hit-rate: 2/10, tries: 50}
steps:
  - pause: leader
  - wait: 4s
  - heal: all
  - expect: {healthy-members: 3, within: 15s}
  - wait: 1s
