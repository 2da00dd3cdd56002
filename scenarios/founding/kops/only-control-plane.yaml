name: founding/kops/only-control-plane
description: The pod network depends on this etcd, so etcd must start while the only nodes are tainted control-plane nodes.
source: https://github.com/kubernetes/kops/issues/6496
tags: [founding, incident]
lab: kind
kind: {config: control-plane-only}
etcd: {members: 1, tls: mutual}
cases:
  - name: operator-intolerant
    set: {parameters: {tolerations: [], install-within: 5s}}
    must-fail: {check: set-up, cause: missing-toleration, says: Deployment etcd-operator}
  - name: members-intolerant
    set: {parameters.defects: [no-tolerations], etcd.ready-within: 10s}
    must-fail: {check: set-up, cause: missing-toleration, says: healthy members}
  - name: both-tolerant
steps:
  - expect: {quorum: true}
