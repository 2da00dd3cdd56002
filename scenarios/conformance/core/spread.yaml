name: conformance/core/spread
description: Each member has a node of its own, and a scheduling rule that keeps it from the others.
tags: [conformance, core, slow]
requirement: {id: core/spread, deadline: 5s, takes: 12s}
lab: kind
budgets: {write-outage: 8s}
steps:
  - expect: {spread: true, healthy-members: 3, within: $(deadline)}
