name: quorum/pod-faults
description: In turn, the leader is paused, partitioned and has its process killed. Each time, the other members keep serving.
tags: [slow]
lab: kind
etcd: {members: 3, tls: mutual}
steps:
  - pause: leader
  - expect: {quorum: true, healthy-members: 2, within: 10s}
  - heal: all
  - expect: {healthy-members: 3, within: 30s}
  - partition: leader
  - expect: {quorum: true, healthy-members: 2, within: 10s}
  - heal: all
  - expect: {healthy-members: 3, within: 30s}
  - kill-process: leader
  - expect: {log: {member: last, contains: restarting local member}, within: 30s}
  - expect: {healthy-members: 3, same-data: true, within: 30s}
  - corefile: {replace: ttl 5, with: ttl 1, then: restart}
  - expect: {dns: {type: PTR, member: all}, quorum: true}
