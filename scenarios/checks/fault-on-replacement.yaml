name: checks/fault-on-replacement
description: If a partitioned member is replaced by a pod with a new name, that pod is partitioned too until the fault is healed.
tags: [slow]
lab: kind
parameters: {defects: [bare-pods]}
workload: none
steps:
  - partition: follower
  - kill: last
  - expect: {log: {contains: cannot fetch cluster info from peer urls}, within: 90s}
  - expect: {healthy-members: 2, for: 3s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 90s}
