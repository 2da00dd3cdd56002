name: checks/stall-across-restart
description: While each disk sync takes 1.5 s, no write commits within 1 s. Restarting etcd does not end the stall, but healing does.
tags: [slow]
lab: containers
etcd: {members: 1}
workload: none
values: {then: [], by: 1500ms}
cases:
  - name: restart
    set: {then: [restart: all]}
    must-fail: {check: quorum}
  - name: kill
    set: {then: [kill: all, heal: last], by: 1m}
    must-fail: {check: quorum}
  - name: healed
    set: {then: [restart: all, heal: all]}
steps:
  - stall-disk: {members: all, by: $(by)}
  - $(then)
  - expect: {quorum: true, within: 5s, for: 1s}
