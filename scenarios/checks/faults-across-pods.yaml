name: checks/faults-across-pods
description: A fault still applies to its member after the pod or the container is replaced, until the fault is healed.
tags: [slow]
lab: kind
target: statefulset
etcd: {tls: mutual}
workload: none
values: {fault: []}
cases:
  - name: partition
    set: {fault: [partition: follower, restart: last]}
  - name: delay
    set: {fault: [delay: {members: follower, by: 2s}, restart: last]}
  - name: pause
    set: {fault: [pause: follower, restart: last]}
  - name: stall-disk
    set: {fault: [stall-disk: {members: follower, by: 1m}, kill-process: last]}
steps:
  - $(fault)
  - expect: {healthy-members: 2, within: 30s, for: 6s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 60s}
