name: conformance/core/majority-loss
description: After a majority's pods are lost, the cluster comes back with its data or stays down, and is never replaced by an empty one.
tags: [conformance, core, slow]
requirement: {id: core/majority-loss, deadline: 90s, takes: 35s}
lab: kind
steps:
  # With nowhere to run, the pods stay lost for long enough to be missed.
  - taint: {nodes: all, key: quorate.test/full}
  - kill: majority
  - wait: 8s
  - heal: all
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), or-down: true, measure: recovery}
