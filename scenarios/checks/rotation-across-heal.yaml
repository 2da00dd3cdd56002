name: checks/rotation-across-heal
description: A lasting certificate replaces an expired one, and `heal` does not put the member's first certificate back.
tags: [slow]
lab: containers
etcd: {members: 1, tls: mutual}
workload: none
steps:
  - trust: {issuers: [lab, next]}
  - certificate: {members: all, lifetime: 0s}
  - certificate: {members: all, port: client, issuer: next, lasting: true}
  - heal: all
  - expect: {served: {port: client, issuer: next}}
  - expect: {tls: {port: peer, result: accepted}}
