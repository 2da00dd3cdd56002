name: founding/kops/missing-rbac
description: The operator keeps running without its RoleBinding. The problem shows only when it has to replace a member.
source: https://github.com/kubernetes/kops/issues/6496
tags: [founding, incident]
lab: kind
workload: none
values: {patience: 60s, fix: []}
cases:
  - name: unbound
    set: {patience: 12s}
    must-fail: {check: healthy-members, cause: missing-rbac}
  - name: bound-again
    set: {fix: [heal: all]}
steps:
  - withdraw: {kind: RoleBinding, metadata: {name: etcd-operator}}
  - kill: follower
  - expect: {log: {pod: etcd-operator, contains: is forbidden}, within: 15s}
  - $(fix)
  - expect: {healthy-members: 3, same-data: true, within: $(patience)}
