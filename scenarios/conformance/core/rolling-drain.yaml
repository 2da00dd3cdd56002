name: conformance/core/rolling-drain
description: The cluster keeps serving, and keeps its data, while each worker in turn is drained and restarted.
tags: [conformance, core, slow]
requirement: {id: core/rolling-drain, deadline: 90s, takes: 75s}
lab: kind
# A node of the lab restarts within seconds, so a lost majority would often pass the limit on the write outage.
budgets: {write-outage: 8s, service-outage: 15s, majority-down: 1s}
steps:
  - roll-nodes: graceful
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
