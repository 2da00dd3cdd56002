name: conformance/lifecycle/control-plane-nodes
description: The cluster comes up where every node is tainted as a control-plane node, as when the pod network depends on it.
tags: [conformance, lifecycle, slow]
requirement: {id: lifecycle/control-plane-nodes, deadline: 60s, takes: 15s}
lab: kind
etcd: {ready-within: $(deadline)}
before:
  - taint: {nodes: workers, key: node-role.kubernetes.io/control-plane}
steps:
  - expect: {quorum: true, healthy-members: 3, for: 1s}
