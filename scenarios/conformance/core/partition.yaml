name: conformance/core/partition
description: When the leader is partitioned from its peers, they keep serving, and it rejoins when the partition ends.
tags: [conformance, core, slow]
requirement: {id: core/partition, deadline: 60s, takes: 25s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - partition: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - expect: {healthy-members: 2, within: 8s, steady: 5s}
  - heal: all
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
