name: operator/tainted-control-plane
description: The operator and its member are scheduled although the only node is a tainted control plane. Deleting the cluster removes the member.
tags: [slow]
lab: kind
kind: {config: control-plane-only}
etcd: {members: 1, tls: mutual}
workload: none
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: intolerant}
      spec: {containers: [{name: sleep, image: "$(image.tools)", command: [sleep, "600"]}]}
  - expect: {pod: {name: intolerant, state: Pending}, within: 10s, for: 3s}
  - expect: {quorum: true}
  - delete: {kind: EtcdCluster, metadata: {name: etcd}}
  - expect: {pod: {state: Gone}, within: 30s}
