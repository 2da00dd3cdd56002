name: incidents/forwarding-loop
description: CoreDNS forwards queries to itself on loopback, detects the loop, and exits. A member that then restarts cannot find its peers.
source: https://github.com/coredns/coredns/issues/2087
tags: [incident, slow]
lab: containers
etcd: {tls: mutual}
values: {upstream: "127.0.0.1:5353", settled: []}
cases:
  - name: to-itself
    set:
      upstream: 127.0.0.1
      settled: [expect: {pod: {name: coredns, state: Exited}, within: 10s}]
    must-fail: {check: healthy-members, cause: dns-forwarding-loop}
  - name: to-another
steps:
  - corefile:
      then: restart
      text: |
        .:53 {
            loop
            file /lab/records.zone cluster.local in-addr.arpa
            forward . $(upstream)
        }
        .:5353 {
            bind 127.0.0.1
            whoami
        }
  - $(settled)
  - kill: follower
  - heal: last
  - expect: {healthy-members: 3, within: 8s}
