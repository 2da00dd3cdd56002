name: checks/late-readiness
description: Set-up and recovery wait until the pods are Ready, but their measured times end when etcd first serves.
tags: [slow]
lab: kind
target: chart
parameters: {readiness-delay: 20}
workload: none
budgets: {recovery: 19s}
steps:
  - expect: {pod: {state: Ready}}
  - kill: follower
  - expect: {healthy-members: 3, within: 19s, measure: recovery}
  - expect: {pod: {state: Ready}}
