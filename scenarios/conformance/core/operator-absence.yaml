name: conformance/core/operator-absence
description: The cluster serves and fails over while the operator is stopped, and all members are healthy once the operator is back.
tags: [conformance, core, slow]
requirement: {id: core/operator-absence, deadline: 90s, takes: 35s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - operator: stop
  - expect: {healthy-members: 3, for: 10s}
  - kill: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - heal: all
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
