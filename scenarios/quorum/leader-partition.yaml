name: quorum/leader-partition
description: The leader is cut off from its peers while clients still reach it. The others carry on, and no client is misled.
tags: [slow]
lab: containers
etcd: {members: 3, tls: mutual}
workload: mixed
steps:
  - partition: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - expect: {healthy-members: 2, for: 2s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 20s}
