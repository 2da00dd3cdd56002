name: checks/slow-election-leases
description: With a long election timeout, etcd grants longer leases and a new leader extends them. The lease check allows for both.
tags: [slow]
lab: containers
etcd: {flags: [--election-timeout=15000, --heartbeat-interval=1000], ready-within: 60s}
workload: {cilium: 3}
steps:
  - wait: 12s
  - move-leader: follower
  - wait: 40s
