name: founding/cilium/reverse-zones
description: Peer TLS with wildcard certificates needs the zone `in-addr.arpa`, and `ip6.arpa` for IPv6. Without them, nothing fails until a member restarts.
source: https://github.com/cilium/cilium-etcd-operator/issues/37
tags: [founding, incident]
lab: kind
etcd: {tls: mutual}
workload: none
values:
  patience: 60s
  change: []
  look-up:
    # This IPv6 endpoint is only a record, and nothing is sent to it.
    - apply: ../../../fixtures/manifests/ipv6-endpoint.yaml
    - expect: {dns: {type: PTR, name: "2001:db8::7", answers: [member.ipv6.$(namespace).svc.$(domain)]}, within: 5s}
cases:
  - name: no-in-addr
    set: {change: [corefile: {remove: " in-addr.arpa"}], patience: 15s}
    must-fail: {check: healthy-members, cause: peer-tls-no-reverse-dns}
  - name: no-ip6
    set: {change: [corefile: {remove: " ip6.arpa"}]}
    must-fail: {check: dns, cause: dns-no-reverse-zone}
  - name: both-zones
  - name: ipv6-no-ip6
    set: {ip-family: ipv6, change: [corefile: {remove: " ip6.arpa"}], look-up: [], patience: 15s}
    must-fail: {check: healthy-members, cause: peer-tls-no-reverse-dns}
  - name: ipv6-no-in-addr
    set: {ip-family: ipv6, change: [corefile: {remove: " in-addr.arpa"}]}
steps:
  - $(change)
  - $(look-up)
  - expect: {quorum: true, same-data: true}
  - kill: follower
  - expect: {healthy-members: 3, same-cluster: true, within: $(patience)}
