name: conformance/core/operator-restart
description: A crash of the operator disturbs no member, and the restarted operator still recovers a lost member.
tags: [conformance, core, slow]
requirement: {id: core/operator-restart, deadline: 90s, takes: 40s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - operator: kill
  # This outlasts the 15 s that a new operator usually waits for its leader-election lock.
  - expect: {healthy-members: 3, for: 20s}
  - kill: follower
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
