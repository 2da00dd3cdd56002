name: founding/kops/rolling-update
description: A rolling update of the nodes makes a cluster of bare pods lose quorum, and the cluster comes back healthy but empty.
source: https://github.com/kubernetes/kops/issues/6496
tags: [founding, incident]
lab: kind
etcd: {tls: mutual}
workload: none
budgets: {without-state: 8s}
cases:
  - name: as-cilium
    set: {parameters.defects: [bare-pods, no-anti-affinity, no-disruption-budget, rebuild]}
    must-fail: {check: same-data, cause: cluster-rebuilt-empty, also: [cluster-id]}
  - name: sound
steps:
  - lease: {name: agent, key: /cilium/state/nodes/a, ttl: 15m, keep-alive: true, measure: without-state}
  - roll-nodes: graceful
  - expect: {healthy-members: 3, lease: {name: agent, state: held}, within: 90s}
  - expect: {same-data: true}
  - expect: {same-cluster: true, lease: {name: agent, state: kept}}
