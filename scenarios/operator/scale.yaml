name: operator/scale
description: The reference operator scales a cluster without TLS up, adding each member as a learner, and then scales it down.
tags: [slow]
lab: kind
etcd: {members: 3, tls: none}
steps:
  - expect: {tls: {result: not-tls}}
  - patch: {kind: EtcdCluster, name: etcd, merge: {spec: {size: 4}}}
  - expect: {healthy-members: 4, nodes: 4, within: 60s}
  - expect: {log: {pod: etcd-operator, contains: Promote}}
  - patch: {kind: EtcdCluster, name: etcd, merge: {spec: {size: 3}}}
  - expect: {healthy-members: 3, nodes: 3, same-cluster: true, same-data: true, within: 60s}
