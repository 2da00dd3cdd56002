name: dns/reverse-zones-ipv6
description: On IPv6, a restarted member is rejected until the zone `ip6.arpa` is back, although `in-addr.arpa` is served.
source: https://github.com/cilium/cilium-etcd-operator/issues/37
tags: [slow]
lab: kind
ip-family: ipv6
etcd: {members: 3, tls: mutual}
steps:
  - expect: {dns: {member: all}}
  - expect: {dns: {type: PTR, member: all}}
  - corefile: {remove: " ip6.arpa"}
  - expect: {dns: {type: PTR, member: all, code: SERVFAIL}}
  - expect: {quorum: true, healthy-members: 3, for: 2s}
  - kill: follower
  - expect: {log: {contains: does not match any of DNSNames}, within: 60s}
  - expect: {pod: {member: last, state: Running}, within: 15s}
  - expect: {quorum: true, healthy-members: 2, for: 3s}
  - heal: all
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 60s, measure: recovery}
