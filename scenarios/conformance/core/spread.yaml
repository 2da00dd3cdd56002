name: conformance/core/spread
description: Each member runs on a different node, and a scheduling rule keeps the members apart.
tags: [conformance, core, slow]
requirement: {id: core/spread, deadline: 5s, takes: 12s}
lab: kind
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - expect: {spread: true, healthy-members: 3, within: $(deadline)}
