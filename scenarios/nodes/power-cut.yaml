name: nodes/power-cut
description: The leader's node loses power, and later a follower's node is restarted. Both members return with their data.
tags: [slow]
lab: kind
etcd: {members: 3, tls: mutual}
workload: mixed
budgets: {write-outage: 8s}
steps:
  - power-cut: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - expect: {healthy-members: 3, within: 60s}
  - restart-node: follower
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 60s}
