name: incidents/progress-overtakes-events
description: A watch that is catching up is told that it has reached the latest revision, and is then sent older events.
source: https://github.com/etcd-io/etcd/issues/15220
tags: [incident, etcd-bug, slow]
lab: containers
etcd: {members: 1}
workload: none
cases:
  - name: 3.4.23
    set: {etcd.version: 3.4.23}
    must-fail: {check: watch, says: after a progress notification}
  - name: 3.5.16
    set: {etcd.version: 3.5.16}
steps:
  # A watch that is behind gets its events in batches of 1,000 revisions. The notification can arrive between two batches.
  - put: {key: /key, value: x, times: 1100}
  - watch: {name: behind, key: /key, from: 1, progress: true}
  - expect: {watch: {name: behind, count: 1100}, within: 5s}
