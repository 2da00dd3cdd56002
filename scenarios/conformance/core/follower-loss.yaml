name: conformance/core/follower-loss
description: When a follower's pod is lost, writes continue and the member is brought back or replaced.
tags: [conformance, core, slow]
requirement: {id: core/follower-loss, deadline: 60s, takes: 20s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - kill: follower
  - expect: {quorum: true, within: 8s}
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), since-fault: true, measure: recovery}
