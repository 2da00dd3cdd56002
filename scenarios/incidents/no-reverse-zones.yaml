name: incidents/no-reverse-zones
description: Members with wildcard certificates reject each other from the start, because the Corefile has no reverse zones.
source: https://github.com/cilium/cilium-etcd-operator/issues/37
tags: [incident, slow]
lab: containers
etcd: {tls: mutual, ready-within: 8s}
values: {then: []}
cases:
  - name: without
    must-fail: {check: set-up, cause: peer-tls-no-reverse-dns}
  - name: put-back
    set: {then: [heal: all], etcd.ready-within: 30s}
before:
  - corefile: {remove: " in-addr.arpa ip6.arpa"}
  - $(then)
steps:
  - expect: {dns: {type: PTR, member: all}, healthy-members: 3}
