name: incidents/lost-quorum
description: Two of three bare pods are lost at once. With one operator the cluster stays down, and another operator creates a healthy but empty cluster.
source: https://github.com/coreos/etcd-operator/issues/1972
tags: [incident, slow]
lab: kind
workload: none
values: {patience: 60s}
cases:
  - name: stays-down
    set: {parameters.defects: [bare-pods], patience: 20s}
    must-fail: {check: healthy-members, cause: quorum-lost-for-good}
  - name: rebuilds
    set: {parameters.defects: [bare-pods, rebuild]}
    must-fail: {check: same-data, cause: cluster-rebuilt-empty, also: [cluster-id]}
  - name: volumes
steps:
  - kill: majority
  - expect: {healthy-members: 3, within: $(patience)}
  - expect: {same-data: true}
  - expect: {same-cluster: true}
