name: network/reset-partition
description: After a long partition with TCP resets, the two members that are left connect again at once.
tags: [slow]
lab: containers
steps:
  - kill: etcd-2
  - partition: {members: etcd-0, reset: true}
  - expect: {quorum: false, within: 8s}
  # Without the resets, TCP's next retransmission would come about 10 s after the heal.
  - wait: 14s
  - heal: last
  - expect: {quorum: true, within: 6s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 20s}
