name: quorum/soak
description: One cluster goes through seven kinds of fault, again and again, under every style of client.
tags: [slow]
lab: containers
etcd: {members: 3, version: 3.5.30, tls: mutual}
# Before etcd 3.7, a revision in a transaction makes the members diverge: see docs/findings.md.
workload: {kv: 3, kubernetes: 3, cilium: 3, api: 2, replay: 1, revisions-in-txn: false, rate: 25}
soak: 1m
budgets: {write-outage: 15s}
values:
  recover:
    - heal: all
    - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 30s}
    - wait: 2s
steps:
  - kill: leader
  - expect: {quorum: true, within: 10s}
  - $(recover)
  - partition: leader
  - wait: 4s
  - $(recover)
  - pause: follower
  - wait: 3s
  - $(recover)
  - delay: {members: follower, by: 50ms}
  - loss: {members: leader, percent: 2}
  - wait: 3s
  - $(recover)
  - power-cut: all
  - $(recover)
  - restart: leader
  - $(recover)
