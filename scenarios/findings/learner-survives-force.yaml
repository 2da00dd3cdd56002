name: findings/learner-survives-force
description: A learner that is in a member's Raft snapshot is still listed after `--force-new-cluster`.
source: https://github.com/etcd-io/etcd/issues/20893
tags: [etcd-bug, slow]
lab: containers
etcd: {members: 1, flags: [--snapshot-count=10]}
workload: none
cases:
  - name: broken
    set: {etcd.version: 3.5.16}
    must-fail: {check: membership, says: to be the only member, step: 3}
  - name: fixed
    set: {etcd.version: 3.5.30}
steps:
  - add-member: {learner: true}
  - put: {key: /traffic, value: x, times: 100}
  - force-new-cluster: etcd-0
