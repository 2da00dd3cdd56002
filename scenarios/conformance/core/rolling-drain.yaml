name: conformance/core/rolling-drain
description: The cluster keeps serving, and keeps its data, while each worker in turn is drained and restarted.
tags: [conformance, core, slow]
requirement: {id: core/rolling-drain, deadline: 90s, takes: 75s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - roll-nodes: graceful
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
