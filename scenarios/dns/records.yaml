name: dns/records
description: DNS in the `containers` lab has the records of a headless Service. Without the reverse zones, a restarted peer is rejected.
lab: containers
etcd: {members: 3, tls: mutual}
steps:
  - expect: {dns: {type: A, member: all}}
  - expect: {dns: {type: AAAA, member: all, answers: []}}
  - expect: {dns: {type: PTR, member: all}}
  - expect: {dns: {type: SRV, name: _peer._tcp.etcd.$(namespace).svc.cluster.local, member: all}}
  - expect: {dns: {type: A, name: nobody.cluster.local, code: NXDOMAIN}}
  - corefile: {remove: " in-addr.arpa ip6.arpa"}
  - expect: {dns: {type: PTR, member: all, code: SERVFAIL}, healthy-members: 3}
  - kill: follower
  - heal: last
  - expect: {log: {contains: does not match any of DNSNames}, within: 15s}
  - heal: all
  - expect: {healthy-members: 3, within: 20s}
