name: checks/faults-across-restart
description: A member that is paused or partitioned stays that way after a restart, until the fault is healed.
tags: [slow]
lab: containers
workload: none
values: {fault: []}
cases:
  - name: pause
    set: {fault: [pause: follower]}
  - name: pause-twice
    set: {fault: [pause: follower, pause: last, heal: last]}
  - name: partition
    set: {fault: [partition: follower]}
steps:
  - $(fault)
  - expect: {healthy-members: 2, within: 5s}
  - restart: last
  - kill: last
  - heal: last
  - expect: {healthy-members: 2, for: 2s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 15s}
