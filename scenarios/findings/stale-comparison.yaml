name: findings/stale-comparison
description: A member that is cut off answers a transaction that only compares, from its stale data.
tags: [etcd-bug, slow]
lab: containers
etcd: {version: 3.5.30}
workload: none
must-fail: {check: call, says: saw a reply}
steps:
  - put: {key: /owner, value: old}
  - get: {key: /owner, value: old, via: all}
  - partition: follower
  - put: {key: /owner, value: new}
  # With any operation that is not a serializable read, the member would wait for a quorum.
  - txn: {if: [equals: {key: /owner, value: old}], via: last, error: timed out}
