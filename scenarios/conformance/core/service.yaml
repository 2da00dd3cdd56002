name: conformance/core/service
description: The client Service leads to a member that serves while there is a quorum, and a member that stops serving leaves it.
tags: [conformance, core, slow]
requirement: {id: core/service, deadline: 60s, takes: 45s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
# Each member is partitioned in turn, because a Service may depend on any one of them. After a silent partition, etcd 3.5
# can leave two followers unconnected for 120 s, as `findings/slow-rejoin` shows. The next partition would then end the quorum.
steps:
  - expect: &all-serve {healthy-members: 3, same-cluster: true, same-data: true, service: true, within: $(deadline)}
  - partition: {members: etcd-0, reset: true}
  - expect: &removed {healthy-members: 2, service: true, within: $(deadline), steady: 2s, measure: member-removed}
  - heal: all
  - expect: &rejoined {healthy-members: 3, within: $(rejoin-deadline), measure: recovery}
  - expect: *all-serve
  - partition: {members: etcd-1, reset: true}
  - expect: *removed
  - heal: all
  - expect: *rejoined
  - expect: *all-serve
  - partition: {members: etcd-2, reset: true}
  - expect: *removed
  - heal: all
  - expect: *rejoined
  - expect: *all-serve
