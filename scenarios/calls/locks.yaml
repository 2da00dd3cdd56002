name: calls/locks
description: A second owner waits for a lock or an election until the first gives it up, or loses its lease.
lab: containers
workload: none
values: {second-owner: second}
cases:
  - name: two-owners
  # A lock belongs to a lease, so its owner takes it again at once.
  - name: one-owner
    set: {second-owner: first}
    must-fail: {check: call, says: saw it win, step: 4}
steps:
  - lease: {name: first, key: /owners/first, ttl: 1m}
  - lease: {name: second, key: /owners/second, ttl: 1m}
  - lock: {name: /lock, lease: first, via: etcd-0}
  - lock: {name: /lock, lease: $(second-owner), waits: true, via: all}
  - unlock: {name: /lock, via: etcd-1}
  - lock: {name: /lock, lease: second, via: etcd-2}
  - campaign: {name: /election, lease: first, value: one}
  - campaign: {name: /election, lease: second, value: two, waits: true, via: follower}
  - resign: {name: /election}
  - campaign: {name: /election, lease: second, value: two}
  - get: {key: /election/, prefix: true, count: 1, value: two, via: all}
  - revoke: {lease: second}
  - lock: {name: /lock, lease: first}
  - lock: {name: /lock, lease: second, error: lease not found}
