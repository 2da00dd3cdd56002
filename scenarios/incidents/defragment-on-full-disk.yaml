name: incidents/defragment-on-full-disk
description: A defragmentation fails for lack of space, and the member then panics.
source: https://github.com/etcd-io/etcd/issues/18810
tags: [incident, etcd-bug, slow]
lab: containers
etcd: {members: 1, disk: 32MiB, flags: [--wal-dir=/lab/wal]}
workload: none
cases:
  - name: 3.5.16
    set: {etcd.version: 3.5.16}
    must-fail: {check: no-panic, says: nil pointer dereference}
  - name: 3.5.30
    set: {etcd.version: 3.5.30}
steps:
  - put: {key: /big, size: 64KiB, times: 40}
  # Some space is left free below. With none, the commit before the copy fails, and every release of etcd exits without a panic.
  - defragment: {}
  - fill-disk: {members: all, leave: 512KiB}
  - defragment: {error: no space left on device}
  - heal: all
  - put: {key: /after, value: alive}
