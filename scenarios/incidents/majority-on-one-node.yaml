name: incidents/majority-on-one-node
description: Without anti-affinity, a replacement member lands on a node that already has a member. Rebooting that node breaks the quorum.
source: https://github.com/coreos/etcd-operator/issues/926
tags: [incident, slow]
lab: kind
workload: none
cases:
  - name: anywhere
    set: {parameters.defects: [bare-pods, no-anti-affinity]}
    must-fail: {check: quorum, cause: majority-on-one-node}
  - name: apart
    set: {parameters.defects: [bare-pods]}
steps:
  - drain: follower
  - expect: {healthy-members: 3, learners: 0, pod: {state: Ready, count: 3}, within: 60s}
  - heal: all
  - stop-node: crowded
  - expect: {quorum: true, within: 10s}
