name: kubernetes/ip-families
description: On IPv6 and dual-stack, faults take effect on pods and nodes, and follow a member to its new addresses.
tags: [slow]
lab: kind
target: statefulset
etcd: {tls: mutual}
workload: none
values:
  publish: []
  whole: [heal: all, expect: {healthy-members: 3, same-data: true, within: 60s}]
cases:
  - name: ipv6
    set: {ip-family: ipv6}
  - name: dual
    set:
      ip-family: dual
      # A Service has only the primary family unless it asks for both.
      publish: [patch: {kind: Service, name: etcd, merge: {spec: {ipFamilyPolicy: RequireDualStack}}}]
steps:
  - $(publish)
  - expect: {dns: {type: AAAA, member: all}, within: 10s}
  - expect: {dns: {type: PTR, member: all}, within: 10s}
  - partition: follower
  - restart: last
  - expect: {pod: {member: last, state: Running}, healthy-members: 2, within: 30s, for: 4s}
  - $(whole)
  - delay: {members: follower, by: 2s}
  - restart: last
  - expect: {pod: {member: last, state: Running}, healthy-members: 2, within: 30s, for: 4s}
  - $(whole)
  - delay: {members: all, by: 20ms}
  - firewall: {nodes: workers, port: 9999}
  - dns-fault: {member: etcd-0, code: TIMEOUT}
  - expect: {healthy-members: 3, within: 10s, for: 1s}
  - $(whole)
  - cut-node: follower
  - expect: {quorum: true, healthy-members: 2, within: 10s}
  - $(whole)
