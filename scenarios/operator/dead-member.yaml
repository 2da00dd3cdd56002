name: operator/dead-member
description: A follower's node stays off. The reference operator removes the member, and adds a new one on a remaining node.
tags: [slow]
lab: kind
etcd: {members: 3, tls: mutual}
budgets: {write-outage: 8s}
steps:
  - stop-node: follower
  - expect: {healthy-members: 2, within: 10s}
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 4m, measure: replacement}
