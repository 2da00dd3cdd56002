name: checks/stale-reads
description: A partitioned member answers serializable reads with stale data. That fails only if the reads are judged as linearizable.
lab: containers
etcd: {members: 3}
workload: {kv: 9, rate: 50, reads: serializable}
cases:
  - name: as-serializable
  - name: as-linearizable
    set: {workload.reads: serializable-judged-strictly}
    # A follower lags a little at any time, so the first stale read may come before the partition.
    must-fail: {check: linearizability, cause: stale-serializable-read, step: 0}
steps:
  - partition: follower
  - wait: 3s
  - heal: all
  - expect: {healthy-members: 3, within: 20s}
