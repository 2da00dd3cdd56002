name: findings/future-watch-begins-early
description: A watch that starts at a future revision gets earlier events once its member has loaded a snapshot.
source: https://github.com/etcd-io/etcd/issues/20221
tags: [etcd-bug, slow]
lab: containers
etcd: {flags: [--snapshot-count=100]}
workload: {kubernetes: 2, watch-ahead: 9, rate: 25}
cases:
  - name: broken
    set: {etcd.version: 3.5.16}
    must-fail: {check: watches, says: although it was to start at revision, tries: 10, hit-rate: 9/10}
  - name: fixed
    set: {etcd.version: 3.5.30}
steps:
  - partition: follower
  - put: {key: /traffic, value: x, times: 5500, give-up-after: 15s}
  - heal: all
  - expect: {recovered: true, within: 30s}
  - wait: 2s
