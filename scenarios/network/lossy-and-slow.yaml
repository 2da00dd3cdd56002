name: network/lossy-and-slow
description: Peer traffic suffers packet loss, delay or a bandwidth limit. The last two slow down clients' calls, and no data is lost.
lab: containers
etcd: {tls: mutual}
values: {fault: [loss: {members: follower, percent: 20}]}
cases:
  - name: loss
  - name: delay
    set: {fault: [delay: {members: all, by: 60ms}], budgets: {latency-p50-during: 100ms}}
    must-fail: {check: budget}
  - name: bandwidth
    set:
      fault: [bandwidth: {members: leader, per-second: 100KiB}, put: {key: /big, size: 100KiB}]
      # The put blocks the link for a second. A write that gets ahead of it can be acknowledged halfway through.
      budgets: {write-outage: 400ms}
    must-fail: {check: budget}
steps:
  - $(fault)
  - wait: 2s
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 15s}
