name: founding/kops/locked-down
description: A firewall closes the control plane's etcd to workers. Only a client that has moved to the dedicated etcd keeps working.
source: https://github.com/kubernetes/kops/issues/6496
tags: [founding, incident]
lab: kind
etcd: {members: 1}
workload: none
values:
  shared: http://$(control-plane):4001
  endpoint: http://etcd-client.$(namespace).svc:2379
cases:
  - name: not-moved
    set: {endpoint: "http://$(control-plane):4001"}
    must-fail: {check: exec, cause: clients-cut-off}
  - name: moved
before:
  - apply: ../../../fixtures/manifests/control-plane-etcd.yaml
steps:
  - expect: {pod: {name: control-plane-etcd, state: Ready}, within: 30s}
  - expect: {pod: {state: Ready}, within: 30s}
  - exec: {node: workers, image: etcd, command: [etcdctl, "--endpoints=$(shared)", put, /cilium/a, b]}
  - firewall: {nodes: control-plane, port: 4001}
  - exec: {node: workers, image: etcd, command: [etcdctl, "--endpoints=$(endpoint)", put, /cilium/a, c]}
