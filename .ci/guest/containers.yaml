name: emulated/containers
lab: containers
etcd: {members: 3, tls: mutual}
steps:
  - kill: leader
  - expect: {quorum: true, within: 1m}
  - heal: all
  - expect: {healthy-members: 3, within: 2m}
  - partition: leader
  - expect: {quorum: true, healthy-members: 2, within: 1m}
  - heal: all
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 2m}
