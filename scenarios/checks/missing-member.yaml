name: checks/missing-member
description: A member whose pod is gone counts against "every member", however ready the others are.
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
