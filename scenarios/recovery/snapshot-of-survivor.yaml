name: recovery/snapshot-of-survivor
description: Two of three members exit. The cluster is restored from a snapshot of the third, which has no quorum.
tags: [slow]
lab: containers
workload: none
steps:
  - configure: {members: followers, flags: [--no-such-flag=1], await: false}
  - expect: {pod: {state: Exited, count: 2}, within: 5s}
  - snapshot: survivor
  - configure: {members: last, without: [--no-such-flag], await: false}
  - restore: survivor
  - expect: {healthy-members: 3, same-data: true, within: 10s}
