name: incidents/watch-goes-back
description: A follower that catches up from the leader's snapshot sends a watch some events for a second time.
source: https://github.com/etcd-io/etcd/issues/15271
tags: [incident, etcd-bug, slow]
lab: containers
etcd: {flags: [--snapshot-count=100]}
workload: none
cases:
  - name: 3.4.23
    set: {etcd.version: 3.4.23}
    must-fail: {check: watch, says: after an event of revision}
  - name: 3.5.16
    set: {etcd.version: 3.5.16}
steps:
  - move-leader: etcd-0
  - watch: {name: cut-off, key: /watched, via: etcd-2}
  - put: {key: /watched, value: before, times: 3}
  - expect: {watch: {name: cut-off, count: 3}, within: 5s}
  # Without resets, the entries that wait in the leader's socket arrive after the heal, and may make a snapshot needless.
  - partition: {members: etcd-2, reset: true}
  # The leader keeps 5,000 entries behind its snapshot for slow followers.
  - put: {key: /traffic, value: x, times: 5300, via: etcd-0}
  - put: {key: /watched, value: during, via: etcd-0}
  - heal: all
  - expect: {log: {member: etcd-2, contains: applying snapshot}, within: 15s}
  - expect: {watch: {name: cut-off, count: 4}, healthy-members: 3, within: 15s, for: 1s}
