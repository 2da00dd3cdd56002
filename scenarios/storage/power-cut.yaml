name: storage/power-cut
description: Every member loses power at once. etcd keeps what it acknowledged, unless it was told not to sync.
lab: containers
workload: kv
cases:
  - name: defaults
  - name: no-fsync
    set: {etcd.flags: [--unsafe-no-fsync]}
    must-fail: {check: durability, also: [linearizability, watches, cluster-id, members-agree, no-panic]}
steps:
  - wait: 3s
  - power-cut: all
  - expect: {quorum: true, within: 20s}
