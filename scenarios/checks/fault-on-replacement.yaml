name: checks/fault-on-replacement
description: The pod that replaces a cut-off member under a new name is cut off too, until the heal.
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
