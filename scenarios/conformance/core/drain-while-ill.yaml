name: conformance/core/drain-while-ill
description: While one member is unhealthy, a drain cannot evict a second member.
tags: [conformance, core, slow]
requirement: {id: core/drain-while-ill, deadline: 15s, takes: 45s}
lab: kind
# A pod that tolerates the cordon is back within seconds, so a lost majority could pass the limit on the write outage.
budgets: {write-outage: 8s, service-outage: 15s, majority-down: 1s}
steps:
  - partition: follower
  # The target has until the deadline to notice that the member is unhealthy.
  - wait: $(deadline)
  - drain: {members: leader, give-up-after: 5s}
  - expect: {quorum: true, within: 8s, steady: 3s}
  - heal: all
  # The partition has lasted longer than the deadline, so etcd can take 120 s to rejoin, as `findings/slow-rejoin` shows.
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(rejoin-deadline), measure: recovery}
