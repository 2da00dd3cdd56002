name: network/partitions
description: Injects each kind of partition in turn. A connected majority commits writes, and partitioned clients reach no member.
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
