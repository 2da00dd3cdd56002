name: conformance/lifecycle/interrupted-change
description: An operator that is killed while it scales the cluster up finishes the scaling after it restarts.
tags: [conformance, lifecycle, slow]
requirement: {id: lifecycle/interrupted-change, deadline: 2m, takes: 45s}
lab: kind
kind: {config: five-workers}
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - scale: 5
  - expect: {members: 4, within: $(deadline)}
  - operator: kill
  - expect: {healthy-members: 5, members: 5, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
