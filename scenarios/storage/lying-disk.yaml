name: storage/lying-disk
description: A disk acknowledges syncs, and loses them in a power cut. Its member stops, and the others keep every write.
tags: [slow]
lab: containers
workload: kv
values: {who: follower, after: []}
cases:
  - name: follower
    set:
      after:
        - expect: {pod: {member: last, state: Exited}, log: {member: last, contains: is out of range, since: start}, within: 10s}
        - expect: {healthy-members: 2, same-data: true}
  - name: only-member
    set: {etcd.members: 1, who: leader}
    must-fail: {check: durability, also: [linearizability]}
steps:
  - ignore-syncs: $(who)
  - wait: 2s
  - power-cut: last
  - expect: {quorum: true, within: 20s}
  - $(after)
