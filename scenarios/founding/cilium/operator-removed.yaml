name: founding/cilium/operator-removed
description: Stopping the operator must leave etcd serving, and deleting the `EtcdCluster` must remove every object that it owns.
source: https://github.com/cilium/cilium-etcd-operator/blob/fdf1993dded89db77742916a9e55ef898a4e5ad0/README.md
tags: [founding, incident]
lab: kind
etcd: {members: 1, tls: mutual}
workload: none
values: {patience: 60s}
cases:
  - name: cleans-up-on-exit
    set: {parameters.defects: [clean-up-on-exit]}
    must-fail: {check: quorum, cause: members-owned-by-operator}
  - name: leaves-orphans
    set: {parameters.defects: [orphans], patience: 10s}
    must-fail: {check: object, cause: objects-left-behind, says: Service etcd-client}
  - name: sound
steps:
  - stop: etcd-operator
  - expect: {quorum: true, for: 3s}
  - expect: {object: {labels: {etcd_cluster: etcd}}}
  - delete: {kind: EtcdCluster, metadata: {name: etcd}}
  - expect: {object: {labels: {etcd_cluster: etcd}, absent: true}, within: $(patience)}
