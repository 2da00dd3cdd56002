# Emulation is too slow for more nodes, or for a workload.
name: emulated/kind
lab: kind
kind: {config: one-node}
etcd: {members: 1, tls: mutual}
workload: none
steps:
  - kill: leader
  - expect: {healthy-members: 1, same-cluster: true, same-data: true, within: 5m}
  - expect: {dns: {type: PTR, member: all}, within: 1m}
