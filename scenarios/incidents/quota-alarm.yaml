name: incidents/quota-alarm
description: The database reaches its quota. Compacting and defragmenting make room, but writes fail until the alarm is disarmed.
source: https://github.com/etcd-io/etcd/issues/11309
tags: [incident]
lab: containers
etcd: {flags: [--quota-backend-bytes=4194304]}
workload: none
values: {fix: []}
cases:
  - name: defragmented
    must-fail: {check: call, cause: quota-exceeded}
  - name: disarmed
    set: {fix: [disarm: {alarm: NOSPACE}, expect: {alarm: none}]}
steps:
  - put: {key: /big, size: 16KiB, times: 5000, error: database space exceeded}
  - expect: {alarm: NOSPACE, within: 5s}
  - compact: {revision: latest, via: leader}
  - defragment: {via: all}
  - $(fix)
  - put: {key: /small, value: fits}
