name: conformance/core/service
description: The client Service leads to a member that serves while there is a quorum, and a member that stops serving leaves it.
tags: [conformance, core, slow]
requirement: {id: core/service, deadline: 60s, takes: 45s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
# Each member is partitioned in turn, because a Service may depend on any one of them. After a long partition, etcd 3.5 can
# take 120 s to rejoin, as `findings/slow-rejoin` shows.
steps:
  - expect: &all-serve {healthy-members: 3, same-cluster: true, same-data: true, service: true, within: $(deadline)}
  - partition: etcd-0
  - expect: &removed {healthy-members: 2, service: true, within: $(deadline), steady: 2s, measure: member-removed}
  - heal: all
  - expect: &rejoined {healthy-members: 3, within: $(rejoin-deadline), measure: recovery}
  - expect: *all-serve
  - partition: etcd-1
  - expect: *removed
  - heal: all
  - expect: *rejoined
  - expect: *all-serve
  - partition: etcd-2
  - expect: *removed
  - heal: all
  - expect: *rejoined
  - expect: *all-serve
