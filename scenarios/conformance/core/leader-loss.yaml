name: conformance/core/leader-loss
description: When the leader's pod is lost, a new leader is elected, and the lost member is brought back or replaced.
tags: [conformance, core, slow]
requirement: {id: core/leader-loss, deadline: 60s, takes: 20s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - kill: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), since-fault: true, measure: recovery}
