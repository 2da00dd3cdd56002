# The reference operator here is a copy of the test program.
name: mine/on-kind
lab: kind
kind: {config: one-node}
etcd: {members: 1}
steps:
  - expect: {healthy-members: 1}
