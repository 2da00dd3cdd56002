name: dns/reverse-zones
description: Without the reverse zones, the quorum survives on open connections, but a restarted member is rejected until the zones are back.
source: https://github.com/cilium/cilium-etcd-operator/issues/37
tags: [smoke]
lab: kind
etcd: {members: 3, tls: mutual}
steps:
  - corefile: {remove: " in-addr.arpa ip6.arpa"}
  - expect: {dns: {type: PTR, member: all, code: SERVFAIL}}
  - expect: {quorum: true, healthy-members: 3, for: 2s}
  - kill: follower
  - expect: {log: {contains: does not match any of DNSNames}, within: 60s}
  - expect: {pod: {member: last, state: Running}, within: 15s}
  - expect: {quorum: true, healthy-members: 2, for: 3s}
  - heal: all
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 60s, measure: recovery}
