name: conformance/core/node-loss
description: The cluster serves while the leader's node is off, and all members are healthy once the node is back.
tags: [conformance, core, slow]
requirement: {id: core/node-loss, deadline: 90s, takes: 45s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - stop-node: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - wait: 10s
  - heal: all
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
