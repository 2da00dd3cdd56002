name: conformance/core/true-status
description: Pod readiness and the reported status match etcd's real state before, during and after a fault.
tags: [conformance, core, slow]
requirement: {id: core/true-status, deadline: 45s, takes: 35s}
lab: kind
steps:
  - expect: {healthy-members: 3, true-status: true, within: $(deadline)}
  - partition: follower
  - expect: {healthy-members: 2, true-status: true, within: $(deadline), measure: member-reported}
  - partition: leader
  - expect: {healthy-members: 0, true-status: true, within: $(deadline), measure: quorum-reported}
  - heal: all
  # The partitions last for as long as the target takes to report them. etcd 3.5 then waits for TCP to retransmit, for up
  # to 120 s, as `findings/slow-rejoin` shows. So the target's deadline starts only when the members are back.
  # `$(rejoin-deadline)` is 130 s, or the deadline if that is longer.
  - expect: {healthy-members: 3, within: $(rejoin-deadline), measure: recovery}
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, true-status: true, within: $(deadline)}
