name: calls/whole-api
description: Every option of etcd's requests gets the right reply through a kill, a partition and a restore.
lab: containers
etcd: {version: 3.5.30}
workload: {api: 3, rate: 50, revisions-in-txn: false}
steps:
  - wait: 3s
  - kill: leader
  - expect: {quorum: true, within: 8s}
  - heal: all
  - snapshot: saved
  - wait: 1s
  - restore: saved
  - partition: follower
  - wait: 2s
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 20s}
