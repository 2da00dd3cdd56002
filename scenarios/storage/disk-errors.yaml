name: storage/disk-errors
description: A leader that cannot write to its disk exits, and cannot start until the disk works again.
tags: [slow]
lab: containers
workload: kv
values: {fault: [disk-errors: leader], error: input/output error}
cases:
  - name: io-errors
  - name: read-only
    set: {fault: [read-only-disk: leader], error: read-only file system}
steps:
  - $(fault)
  - expect: {pod: {member: last, state: Exited}, log: {member: last, contains: $(error)}, within: 5s}
  - expect: {quorum: true, within: 8s, measure: failover}
  - configure: {members: last, flags: [--log-level=info], await: false}
  - expect: {pod: {member: last, state: Exited}, log: {member: last, contains: $(error)}, within: 10s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 15s}
