name: conformance/lifecycle/release-upgrade
description: The operator or chart is upgraded from its previous release and rolled back, with no majority down for over 1 s.
tags: [conformance, lifecycle, slow]
requirement: {id: lifecycle/release-upgrade, deadline: 2m, takes: 100s}
lab: kind
release: previous
budgets: {write-outage: 8s, service-outage: 15s, majority-down: 1s}
steps:
  - release: current
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), steady: 10s, measure: upgrade}
  # A release that does nothing would pass the steps above, so the next steps check that it still recovers a member.
  - kill: follower
  - expect: {healthy-members: 3, members: 3, within: $(deadline)}
  - release: previous
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), steady: 10s, measure: rollback}
  - kill: follower
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
