name: conformance/lifecycle/scale
description: The cluster grows from three voters to five and shrinks to three again.
tags: [conformance, lifecycle, slow]
requirement: {id: lifecycle/scale, deadline: 2m, takes: 50s}
lab: kind
kind: {config: five-workers}
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - scale: 5
  - expect: {healthy-members: 5, members: 5, same-cluster: true, same-data: true, within: $(deadline), measure: growth}
  - scale: 3
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: shrinkage}
