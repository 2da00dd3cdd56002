name: quorum/leader-pod-kill
description: The leader's pod is killed. Quorum returns, and the target brings the member back into the same cluster.
tags: [smoke]
lab: kind
etcd: {members: 3, tls: mutual}
steps:
  - kill: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 60s, since-fault: true, measure: recovery}
