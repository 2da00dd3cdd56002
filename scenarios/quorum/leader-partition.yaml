name: quorum/leader-partition
description: The leader is partitioned from its peers while clients can still reach it. The other members keep serving, and no client gets a wrong answer.
lab: containers
etcd: {members: 3, tls: mutual}
workload: mixed
steps:
  - partition: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - expect: {healthy-members: 2, for: 2s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 20s}
