name: dns/outages
description: Injects each kind of DNS fault under a custom cluster domain. The quorum survives on connections that are already open.
lab: containers
dns: {domain: corp.test}
etcd: {tls: mutual}
steps:
  - dns-fault: {member: etcd-0, type: A, code: TIMEOUT}
  - expect: {dns: {type: AAAA, member: etcd-0, answers: []}}
  - expect: {dns: {type: A, member: etcd-1}}
  - dns-fault: {member: etcd-1, code: NXDOMAIN}
  - dns-fault: {name: _peer._tcp.etcd.$(namespace).svc.corp.test, type: SRV, answers: [elsewhere.corp.test:2380]}
  - dns-fault: {type: PTR, code: SERVFAIL}
  - expect: {dns: {type: A, member: etcd-2}, healthy-members: 3}
  - stop: coredns
  - expect: {dns: {type: A, member: etcd-2, code: TIMEOUT}, healthy-members: 3}
  - heal: all
  - expect: {dns: {type: A, member: all}, within: 5s}
  - restart: follower
