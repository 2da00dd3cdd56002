name: checks/slow-proof
description: It takes seconds to see 1% loss drop a packet, and the expectation after it is watched meanwhile.
tags: [slow]
lab: containers
workload: none
steps:
  - loss: {members: follower, percent: 1}
  - expect: {quorum: true, within: 1s, measure: failover}
