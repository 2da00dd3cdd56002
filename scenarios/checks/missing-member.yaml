name: checks/missing-member
description: A condition on every member fails if one member's pod is gone, even when all the other pods are ready.
tags: [slow]
lab: kind
workload: none
must-fail: {check: pod, says: within 2s}
steps:
  - expect: {pod: {state: Ready}, within: 1m}
  - operator: stop
  - kill: follower
  - expect: {pod: {state: Gone, member: last}, within: 30s}
  - expect: {pod: {state: Ready}, within: 2s}
