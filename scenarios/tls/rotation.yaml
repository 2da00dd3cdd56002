name: tls/rotation
description: Under load, the members get new certificates, and then the whole cluster moves to a new CA and stops trusting the old one.
tags: [slow]
lab: containers
etcd: {tls: mutual}
budgets: {write-outage: 8s}
steps:
  - certificate: {members: all, lasting: true}
  - expect: {served: {latest: true, issuer: lab}}
  - certificate: {name: old, lasting: true}
  - trust: {issuers: [lab, next]}
  - restart: all
  - certificate: {members: all, issuer: next, lasting: true}
  - certificate: {name: client, issuer: next, lasting: true}
  - trust: {issuers: [next]}
  - restart: all
  - expect: {served: {port: peer, latest: true, issuer: next}, healthy-members: 3, same-data: true, within: 10s}
  - expect: {tls: {certificate: old, result: unknown-ca}}
