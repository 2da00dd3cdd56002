name: conformance/core/operator-restart
description: A crash of the operator disturbs no member, and the operator then mends the loss of one.
tags: [conformance, core, slow]
requirement: {id: core/operator-restart, deadline: 90s, takes: 40s}
lab: kind
budgets: {write-outage: 8s}
steps:
  - operator: kill
  # Longer than the usual 15 s for which a new operator waits to take the lock.
  - expect: {healthy-members: 3, for: 20s}
  - kill: follower
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
