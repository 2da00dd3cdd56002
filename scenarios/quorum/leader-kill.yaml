name: quorum/leader-kill
description: The leader is killed. Quorum returns, and the member rejoins with its data.
tags: [smoke]
lab: containers
etcd: {members: 3, version: 3.5.16, tls: mutual}
steps:
  - kill: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - expect: {healthy-members: 2}
  - heal: all
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 15s, measure: rejoin}
