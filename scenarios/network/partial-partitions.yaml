name: network/partial-partitions
description: The cluster keeps serving with one link cut, with a bridge member, with a flapping link, and after resets.
tags: [slow]
lab: containers
workload: kv
budgets: {write-outage: 8s}
values: {steps: []}
cases:
  - name: one-link
    set:
      steps:
        - partition: {members: leader, only: follower}
        - expect: {quorum: true, healthy-members: 2, within: 8s, for: 3s}
  - name: bridge
    set:
      etcd.members: 5
      steps:
        # The two followers are cut off from the other two, and all four still reach the leader.
        - partition: {members: minority, except: leader}
        - expect: {healthy-members: 5, for: 3s}
  - name: flapping
    set:
      steps:
        - partition: {members: follower, reset: true, flap: {down: 4s, up: 4s}}
        - expect: {healthy-members: 2, within: 4s}
        - expect: {healthy-members: 3, within: 8s}
        - expect: {healthy-members: 2, within: 8s}
  - name: resets
    set:
      steps:
        - reset-connections: {members: leader, from: everyone}
        - expect: {log: {member: last, contains: TCP streaming connection}, within: 5s}
        - expect: {healthy-members: 3, within: 8s, for: 2s}
steps:
  - $(steps)
  - heal: all
  - expect: {recovered: true, same-data: true, within: 20s}
