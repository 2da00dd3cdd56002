name: findings/refused-txn-applied
description: A member refuses a transaction whose read names a compacted revision, but the other members apply its write.
source: https://github.com/etcd-io/etcd/issues/18667
tags: [etcd-bug, slow]
lab: containers
etcd: {version: 3.5.30}
workload: none
must-fail: {check: call, says: saw `new`, also: [members-agree]}
steps:
  - put: {key: /a, value: old, save: first}
  - put: {key: /a, value: old}
  - compact: {revision: latest}
  - txn: {then: [put: {key: /a, value: new}, get: {key: /a, revision: first}], via: etcd-0, error: has been compacted}
  - get: {key: /a, value: old, via: all}
