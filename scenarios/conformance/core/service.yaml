name: conformance/core/service
description: The client Service leads to a member that serves while there is a quorum, and a member that stops serving leaves it.
tags: [conformance, core, slow]
requirement: {id: core/service, deadline: 60s, takes: 30s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - expect: {healthy-members: 3, service: true, within: $(deadline)}
  - partition: leader
  - expect: {healthy-members: 2, service: true, within: $(deadline), steady: 2s, measure: member-removed}
  - heal: all
  # After a long partition etcd 3.5 can take 120 s to rejoin, as `findings/slow-rejoin` shows.
  - expect: {healthy-members: 3, within: $(rejoin-deadline), measure: recovery}
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, service: true, within: $(deadline)}
