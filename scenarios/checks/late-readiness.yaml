name: checks/late-readiness
description: Set-up and recovery last until the pods are Ready, and are still measured to the moment at which etcd served.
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
