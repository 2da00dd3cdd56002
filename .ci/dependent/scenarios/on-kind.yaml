# Checks that a user's test program can serve as the reference operator inside the lab.
name: mine/on-kind
lab: kind
kind: {config: one-node}
etcd: {members: 1}
steps:
  - expect: {healthy-members: 1}
