# Emulation is too slow for more nodes.
name: emulated/kind
lab: kind
kind: {config: one-node}
parameters: {pod-policy: {antiAffinity: false}}
etcd: {members: 3, tls: mutual}
steps:
  - kill: follower
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 5m}
  - expect: {dns: {type: PTR, member: all}, within: 1m}
