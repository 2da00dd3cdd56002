name: incidents/role-bound-elsewhere
description: The operator's role is bound to a ServiceAccount in another namespace, so the operator starts and then only logs errors.
source: https://github.com/coreos/etcd-operator/issues/1746
tags: [incident, slow]
lab: kind
cases:
  - name: other-namespace
    set: {parameters.bound-namespace: default, etcd.ready-within: 12s}
    must-fail: {check: set-up, cause: missing-rbac}
  - name: own-namespace
steps:
  - expect: {healthy-members: 3, log: {pod: etcd-operator, contains: is forbidden, absent: true, since: start}}
