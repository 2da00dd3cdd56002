name: resources/lowered-limits
description: A throttled follower falls behind, and one with too little memory is killed. Each comes back once its limit is gone.
tags: [slow]
lab: containers
etcd: {cpu: 1, memory: 1GiB}
steps:
  - limit-cpu: {members: follower, to: 10m}
  - put: {key: /small, size: 1KiB, times: 2000}
  - heal: last
  - expect: {healthy-members: 3, within: 15s}
  - limit-memory: {members: follower, to: 64MiB}
  - put: {key: /large, size: 256KiB, times: 400}
  - expect: {pod: {member: last, state: Exited}, quorum: true, within: 15s}
  - heal: last
  - expect: {healthy-members: 3, same-data: true, within: 30s}
