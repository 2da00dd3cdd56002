name: checks/full-disk-across-wipe
description: A full disk stays full when its data is wiped, so etcd cannot create its database until the fault is healed.
lab: containers
etcd: {members: 1, disk: 32MiB, flags: [--wal-dir=/lab/wal]}
workload: none
must-fail: {check: no-panic, says: no space left on device}
steps:
  - fill-disk: all
  - wipe: all
  - expect: {log: {contains: no space left on device}, pod: {state: Exited}, within: 10s}
  - heal: all
  - expect: {healthy-members: 1, same-data: true, within: 10s}
