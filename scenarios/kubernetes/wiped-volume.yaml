name: kubernetes/wiped-volume
description: A member's volume is emptied. The operator does not notice, so the member starts with no data and panics.
tags: [slow]
lab: kind
parameters: {defects: [restarts-empty]}
workload: none
must-fail: {check: no-panic, cause: member-lost-data, says: tocommit}
steps:
  - wipe: follower
  - expect: {log: {member: last, contains: is out of range}, within: 30s}
  - expect: {quorum: true, healthy-members: 2, same-data: true, within: 10s}
