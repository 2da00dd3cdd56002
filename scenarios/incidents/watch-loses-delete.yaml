name: incidents/watch-loses-delete
description: A compaction at the revision of a delete drops its tombstone, so a watch from that revision misses the delete and reports no error.
source: https://github.com/etcd-io/etcd/issues/18089
tags: [incident, etcd-bug, slow]
lab: containers
etcd: {members: 1}
workload: none
cases:
  - name: 3.4.23
    set: {etcd.version: 3.4.23}
    must-fail: {check: watch, says: "saw [PUT /key=again]"}
  - name: 3.5.16
    set: {etcd.version: 3.5.16}
steps:
  - put: {key: /key, value: first, times: 3}
  - del: {key: /key, save: deleted}
  - put: {key: /key, value: again}
  - compact: {revision: deleted}
  - watch: {name: late, key: /key, from: deleted}
  - expect: {watch: {name: late, events: [DELETE /key, PUT /key=again]}, within: 5s, for: 500ms}
