name: recovery/lone-member-pause
description: The only member is paused for 2 s. This outage of known length calibrates the `write-outage` measure.
lab: containers
etcd: {members: 1}
steps:
  - pause: leader
  - wait: 2s
  - heal: all
  - expect: {quorum: true, within: 5s}
