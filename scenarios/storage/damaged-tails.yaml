name: storage/damaged-tails
description: A follower that has lost the end of its log stops, and one that has lost its latest snapshot uses an older one.
tags: [slow]
lab: containers
etcd: {flags: [--snapshot-count=50]}
workload: kv
values:
  fault: [truncate: {members: follower, file: wal}]
  outcome: {pod: {member: last, state: Exited}, healthy-members: 2, within: 10s}
cases:
  - name: truncated-wal
  - name: torn-wal
    set: {fault: [tear-wal: follower]}
  - name: truncated-snapshot
    set:
      fault: [truncate: {members: follower, file: snapshot}]
      outcome: {log: {member: last, contains: broken}, healthy-members: 3, within: 10s}
steps:
  - put: {key: /data, size: 1KiB, times: 200}
  - $(fault)
  - expect: $(outcome)
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 15s}
