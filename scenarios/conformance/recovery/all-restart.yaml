name: conformance/recovery/all-restart
description: When all pods are restarted at once, gracefully or not, the cluster comes back with its data.
tags: [conformance, recovery, slow]
requirement: {id: recovery/all-restart, deadline: 2m, takes: 35s}
lab: kind
steps:
  # The kill comes first. In a graceful restart, a member that is slow to stop can pass its data to new pods that have none.
  - kill: all
  - expect: {healthy-members: 3, members: 3, within: $(deadline), measure: recovery}
  - expect: {same-cluster: true, same-data: true}
  - cluster: restart
  - expect: {healthy-members: 3, members: 3, within: $(deadline), measure: graceful-restart}
  - expect: {same-cluster: true, same-data: true}
