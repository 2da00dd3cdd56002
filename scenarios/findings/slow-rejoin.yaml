name: findings/slow-rejoin
description: After a long partition, two members that can reach each other again wait for TCP to retransmit before they serve.
tags: [etcd-bug, slow]
lab: containers
workload: {kv: 1}
budgets: {owed-outage: 10s}
cases:
  - name: 3.4.23
    set: {etcd.version: 3.4.23}
  - name: 3.5.30
    set: {etcd.version: 3.5.30}
    must-fail: {check: budget, says: owed-outage}
steps:
  - kill: follower
  - partition: survivor
  # Linux retransmits about 26 s after the first loss, and next after about 52 s.
  - wait: 30s
  - heal: last
  - expect: {quorum: true, within: 60s, measure: rejoin}
