name: conformance/core/bootstrap
description: Three voters come up as one cluster, and stay up.
tags: [conformance, core, slow]
requirement: {id: core/bootstrap, deadline: 60s, takes: 15s}
lab: kind
etcd: {ready-within: $(deadline)}
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - expect: {quorum: true, healthy-members: 3, members: 3, learners: 0, for: 3s}
