name: conformance/core/majority-loss
description: After losing a majority of its pods, the cluster either comes back with its data or stays down. It does not come back empty.
tags: [conformance, core, slow]
requirement: {id: core/majority-loss, deadline: 90s, takes: 35s}
lab: kind
steps:
  # The taint keeps the pods from being rescheduled, so the target has time to notice that they are gone.
  - taint: {nodes: all, key: quorate.test/full}
  - kill: majority
  - wait: 8s
  - heal: all
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), or-down: true, measure: recovery}
  # An operator may give up on the old members only after minutes. For the Cilium operator, that is 5 minutes.
  - expect: {same-cluster: true, same-data: true, within: 6m, or-down: true}
