name: checks/slow-proof
description: Proving that 1% packet loss took effect takes seconds. The next expectation must be evaluated during that time.
tags: [slow]
lab: containers
workload: none
steps:
  - loss: {members: follower, percent: 1}
  - expect: {quorum: true, within: 1s, measure: failover}
