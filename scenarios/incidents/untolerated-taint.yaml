name: incidents/untolerated-taint
description: Every node is tainted. The operator's own pod tolerates the taint, but the etcd pods that it creates do not.
source: https://github.com/kubernetes-retired/bootkube/issues/452
tags: [incident, slow]
lab: kind
cases:
  - name: intolerant
    set: {parameters.defects: [no-tolerations], etcd.ready-within: 10s}
    must-fail: {check: set-up, cause: missing-toleration}
  - name: tolerant
before:
  - taint: {nodes: workers, key: node-role.kubernetes.io/control-plane}
steps:
  - expect: {healthy-members: 3, nodes: 3}
