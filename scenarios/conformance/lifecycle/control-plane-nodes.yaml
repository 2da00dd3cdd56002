name: conformance/lifecycle/control-plane-nodes
description: The cluster starts even if every node has the control-plane taint, as it must when the pod network depends on this etcd.
tags: [conformance, lifecycle, slow]
requirement: {id: lifecycle/control-plane-nodes, deadline: 60s, takes: 15s}
lab: kind
etcd: {ready-within: $(deadline)}
before:
  - taint: {nodes: workers, key: node-role.kubernetes.io/control-plane}
steps:
  - expect: {quorum: true, healthy-members: 3, for: 1s}
