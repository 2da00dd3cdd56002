name: checks/dead-member
description: A member that does not come back fails the run, unless the scenario expects it to be down.
tags: [slow]
lab: containers
values: {before-healing: [], after-healing: []}
cases:
  - name: unexpected
    must-fail: {check: members-serve, says: crc mismatch}
  - name: expected-only-while-killed
    set: {workload: none, before-healing: [expect: {healthy-members: 2, within: 8s}]}
    must-fail: {check: members-serve, says: crc mismatch}
  - name: expected
    set: {workload: none, after-healing: [expect: {pod: {member: etcd-1, state: Exited}, within: 10s}]}
steps:
  - kill: etcd-1
  - exec:
      on: etcd-1
      command: [sh, -c, "printf XXXX | dd of=$(find /lab -name '*.wal') bs=4 seek=10 conv=notrunc"]
      output: records out
  - $(before-healing)
  - heal: all
  - $(after-healing)
  - expect: {quorum: true, same-data: true, within: 15s}
