name: kubernetes/disk-and-resource-faults
description: The faults of limits, logs, disks and single links work on pods, and the kubelet brings each member back.
tags: [slow]
lab: kind
target: statefulset
values:
  whole: [heal: all, expect: {healthy-members: 3, same-data: true, within: 90s}]
steps:
  - limit-cpu: {members: follower, to: 50m}
  - kill-process: last
  - expect: {log: {member: last, contains: starting an etcd server}, within: 60s}
  - $(whole)
  - block-log: follower
  - $(whole)
  - partition: {members: leader, only: follower}
  - expect: {quorum: true, healthy-members: 2, within: 8s}
  - $(whole)
  - reset-connections: leader
  - expect: {log: {member: last, contains: TCP streaming connection}, within: 5s}
  - $(whole)
  - read-only-disk: follower
  - expect: {log: {member: last, contains: read-only file system}, within: 10s}
  - $(whole)
  - limit-memory: {members: follower, to: 64MiB}
  - put: {key: /large, size: 256KiB, times: 250}
  - expect: {log: {member: last, contains: starting an etcd server}, within: 60s}
  - $(whole)
  - ignore-syncs: follower
  - wait: 2s
  - power-cut: last
  - expect: {log: {member: last, contains: is out of range}, healthy-members: 2, within: 60s}
