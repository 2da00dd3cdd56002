name: conformance/recovery/interrupted-join
description: A member that crashes while it joins is restarted or replaced, and the cluster reaches its new size.
tags: [conformance, recovery, slow]
requirement: {id: recovery/interrupted-join, deadline: 90s, takes: 45s}
lab: kind
kind: {config: five-workers}
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - scale: 5
  - kill-joiner: {within: $(deadline)}
  - expect: {healthy-members: 5, members: 5, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
