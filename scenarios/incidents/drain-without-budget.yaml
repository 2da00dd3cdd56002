name: incidents/drain-without-budget
description: Two nodes are drained back to back. With no PodDisruptionBudget, the second eviction breaks the quorum.
source: https://github.com/cilium/cilium-etcd-operator/issues/67
tags: [incident, slow]
lab: kind
cases:
  - name: no-budget
    set: {parameters.defects: [no-disruption-budget]}
    must-fail: {check: quorum, cause: drain-broke-quorum}
  - name: min-available
steps:
  - expect: {pod: {state: Ready, count: 3}, within: 20s}
  - drain: etcd-0
  - drain: {members: etcd-1, give-up-after: 5s}
  - expect: {quorum: true, within: 8s, for: 2s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 60s}
