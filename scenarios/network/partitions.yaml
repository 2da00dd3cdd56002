name: network/partitions
description: Each kind of partition in turn. A majority that can talk commits, and clients that are cut off do not.
lab: containers
etcd: {members: 5}
steps:
  - partition: minority
  - expect: {quorum: true, healthy-members: 3, within: 8s}
  - heal: all
  - partition: {members: leader, direction: outbound}
  - expect: {quorum: true, healthy-members: 4, within: 15s}
  - heal: all
  - partition: {members: all, from: clients}
  - expect: {healthy-members: 0}
  - heal: all
  - expect: {healthy-members: 5, same-data: true, within: 20s}
