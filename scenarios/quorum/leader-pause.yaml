name: quorum/leader-pause
description: The leader freezes. Another takes over, and the old one follows it when it wakes.
lab: containers
etcd: {members: 3, tls: server}
# No leases: a leader that wakes may revoke live ones, which docs/findings.md shows.
workload: {kv: 3, kubernetes: 3}
steps:
  - expect: {tls: {as: anonymous, result: accepted}}
  - pause: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - wait: 2s
  - heal: all
  - expect: {healthy-members: 3, within: 15s}
