name: checks/faults-across-power-cut
description: A disk that can lose power works with the other steps, and open faults outlast a power cut.
tags: [slow]
lab: containers
etcd: {disk: 256MiB}
workload: kv
steps:
  - snapshot: first
  - restore: first
  - expect: {healthy-members: 3, within: 20s}
  - pause: etcd-1
  - power-cut: etcd-1
  - expect: {healthy-members: 2, for: 2s, within: 10s}
  - heal: all
  - expect: {healthy-members: 3, within: 20s}
  - kill: etcd-2
  - power-cut: etcd-2
  - expect: {healthy-members: 3, within: 20s}
  - corrupt: {members: etcd-1, file: wal}
  - expect: {pod: {member: etcd-1, state: Exited}, within: 10s}
  - power-cut: etcd-1
  - expect: {pod: {member: etcd-1, state: Exited}, log: {member: etcd-1, contains: crc mismatch}, within: 10s}
  - heal: all
  - power-cut: etcd-1
  - expect: {healthy-members: 3, within: 20s}
  - fill-disk: {members: etcd-0, leave: 100MiB}
  - power-cut: etcd-0
  - exec: {on: etcd-0, command: [sh, -c, "test $(stat -f -c %a /lab/disk) -lt 45000 && ls /lab/disk/data/member/snap"], output: db}
  - heal: all
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 20s}
