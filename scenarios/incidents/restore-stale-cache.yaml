name: incidents/restore-stale-cache
description: A restore lowers etcd's revision, and kube-apiserver's cache keeps serving an object that was created after the backup.
source: https://github.com/etcd-io/etcd/issues/14303
tags: [incident, slow]
lab: containers
etcd: {members: 1}
workload: none
values: {flags: [], patience: 30s}
cases:
  - name: plain-restore
    set: {patience: 10s}
    must-fail: {check: object, cause: restore-revision-went-back, says: late left}
  - name: bumped
    set: {flags: [--bump-revision=1000000, --mark-compacted]}
steps:
  - apiserver: {}
  - expect: {apiserver: ready, within: 30s}
  - snapshot: backup
  - put: {key: /traffic, value: x, times: 500}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: late}}
  - expect: {object: {kind: ConfigMap, name: late, cached: true}, within: 5s, for: 1s}
  - restore: {snapshot: backup, flags: $(flags)}
  - expect: {quorum: true, within: 10s}
  - get: {key: /registry/configmaps/$(namespace)/late, count: 0}
  - expect: {object: {kind: ConfigMap, name: late, cached: true, absent: true}, within: $(patience)}
