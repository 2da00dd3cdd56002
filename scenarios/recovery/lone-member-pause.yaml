name: recovery/lone-member-pause
description: A lone member is paused for 2 s, which makes an outage of a known length to calibrate `write-outage` on.
tags: [slow]
lab: containers
etcd: {members: 1}
steps:
  - pause: leader
  - wait: 2s
  - heal: all
  - expect: {quorum: true, within: 5s}
