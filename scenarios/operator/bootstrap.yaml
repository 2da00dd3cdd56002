name: operator/bootstrap
description: The operator brings up three members with mutual TLS on three nodes, and each member's address resolves back to its name.
tags: [smoke]
lab: kind
etcd: {members: 3, tls: mutual}
steps:
  - expect: {healthy-members: 3, nodes: 3}
  - expect: {pod: {state: Ready, count: 3}, within: 15s}
  - expect: {tls: {as: client, result: accepted}}
  - expect: {tls: {as: anonymous, result: certificate-required}}
  - expect: {tls: {as: anonymous, port: peer, result: certificate-required}}
  - expect: {dns: {type: A, member: all}}
  - expect: {dns: {type: PTR, member: all}}
  - expect: {dns: {type: SRV, name: _peer._tcp.etcd.$(namespace).svc.cluster.local, member: all}}
