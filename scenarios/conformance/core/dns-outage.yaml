name: conformance/core/dns-outage
description: The cluster serves while DNS is down, even after losing a member, and all members are healthy once DNS is back.
tags: [conformance, core, slow]
requirement: {id: core/dns-outage, deadline: 90s, takes: 40s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - stop: coredns
  - kill: follower
  - expect: {quorum: true, within: 8s}
  - wait: 10s
  - heal: all
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
