name: incidents/stalled-leader-revokes
description: A leader whose disk is stalled keeps counting down leases, and revokes live leases when the disk recovers.
source: https://github.com/etcd-io/etcd/issues/15247
tags: [incident, etcd-bug, slow]
lab: containers
workload: none
cases:
  - name: 3.4.23
    set: {etcd.version: 3.4.23}
    must-fail: {check: lease, says: revoked}
  - name: 3.5.16
    set: {etcd.version: 3.5.16}
steps:
  - lease: {name: agent, key: /agent, ttl: 5s, keep-alive: true, via: follower}
  - stall-disk: {members: leader, by: 1m}
  - wait: 9s
  - heal: all
  - expect: {healthy-members: 3, within: 10s}
  - expect: {lease: {name: agent, state: kept}, for: 2s}
