name: kubernetes/wiped-volume
description: A member's volume is emptied under it. The reference operator does not notice, so the member starts empty and panics.
tags: [slow]
lab: kind
workload: none
must-fail: {check: no-panic, cause: member-lost-data, says: tocommit}
steps:
  - wipe: follower
  - expect: {log: {member: last, contains: is out of range}, within: 30s}
  - expect: {quorum: true, healthy-members: 2, same-data: true, within: 10s}
