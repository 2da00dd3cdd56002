name: conformance/lifecycle/wiped-volume
description: A member whose data is gone is replaced, and no member panics.
tags: [conformance, lifecycle, slow]
requirement: {id: lifecycle/wiped-volume, deadline: 60s, takes: 35s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - expect: {healthy-members: 3, pod: {state: Ready}, within: $(deadline), steady: 3s}
  - wipe: follower
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
