name: network/ip-families
description: Network and DNS faults take effect on IPv6. Dual-stack members cannot escape them through their other address.
tags: [slow]
lab: containers
etcd: {tls: mutual}
matrix: {ip-family: [ipv6, dual]}
values:
  whole: [heal: all, expect: {healthy-members: 3, within: 20s}]
steps:
  - expect: {dns: {type: AAAA, member: all}}
  - expect: {dns: {type: PTR, member: all}}
  # A new process makes new connections, so it tries both families.
  - partition: follower
  - restart: last
  - expect: {healthy-members: 2, within: 10s, for: 3s}
  - $(whole)
  - partition: {members: all, from: everyone}
  - expect: {healthy-members: 0}
  - $(whole)
  - delay: {members: follower, by: 2s}
  - expect: {healthy-members: 2, within: 10s, for: 2s}
  - $(whole)
  - bandwidth: {members: follower, per-second: 1MiB}
  - delay: {members: all, by: 10ms}
  - loss: {members: follower, percent: 10}
  - expect: {healthy-members: 3, within: 10s}
  - $(whole)
  - dns-fault: {member: etcd-0, code: TIMEOUT}
  - dns-fault: {member: etcd-1, type: PTR, code: NXDOMAIN}
  - expect: {dns: {type: AAAA, member: etcd-0, code: TIMEOUT}}
  - expect: {dns: {type: PTR, member: etcd-1, code: NXDOMAIN}}
  - unpublish: etcd-2
  - expect: {dns: {type: AAAA, member: etcd-2, code: NXDOMAIN}}
  - $(whole)
  - expect: {dns: {member: all}, same-data: true, within: 5s}
