name: quorum/leader-pause
description: The leader is paused. Another member takes over, and the old leader becomes a follower when it resumes.
lab: containers
etcd: {members: 3, tls: server}
# The workload has no leases, because a leader that resumes may revoke live leases. See docs/findings.md.
workload: {kv: 3, kubernetes: 3}
steps:
  - expect: {tls: {as: anonymous, result: accepted}}
  - pause: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - wait: 2s
  - heal: all
  - expect: {healthy-members: 3, within: 15s}
