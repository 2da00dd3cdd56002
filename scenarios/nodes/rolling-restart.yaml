name: nodes/rolling-restart
description: Every worker is drained and restarted in turn, under load. No outage is long, and no acknowledged write is lost.
tags: [smoke]
lab: kind
etcd: {members: 3, tls: mutual}
workload: {kv: 1, kubernetes: 1, min-write-rate: 20}
budgets: {write-outage: 8s}
steps:
  - roll-nodes: graceful
  - expect: {healthy-members: 3, nodes: 3, same-cluster: true, same-data: true, within: 60s}
