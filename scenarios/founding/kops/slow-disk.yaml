name: founding/kops/slow-disk
description: Measures how long a client's leased key is missing while every member's disk is slow.
source: https://github.com/kubernetes/kops/issues/6496
tags: [founding, incident]
lab: containers
budgets: {without-state: 2s}
values: {sync: 10ms}
cases:
  - name: 3s-syncs
    set: {sync: 3s}
    must-fail: {check: budget, cause: slow-disk}
  - name: 10ms-syncs
steps:
  - lease: {name: agent, key: /cilium/state/nodes/a, ttl: 5s, keep-alive: true, measure: without-state}
  - stall-disk: {members: all, by: $(sync)}
  - wait: 6s
  - heal: all
  - expect: {healthy-members: 3, lease: {name: agent, state: held}, within: 20s}
