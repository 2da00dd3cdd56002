name: conformance/tls/ca-rotation
description: The cluster moves to a new CA under load, and then refuses the old one.
tags: [conformance, tls, slow]
requirement: {id: tls/ca-rotation, deadline: 2m, takes: 90s}
lab: kind
etcd: {tls: mutual}
budgets: {write-outage: 8s, service-outage: 15s}
before:
  - certificates: {issuer: user}
steps:
  - certificate: {name: old, issuer: user, lasting: true}
  - certificate: {name: new, issuer: next, lasting: true}
  - certificates: {issuer: user, trust: [user, next], reload: true}
  - expect: {tls: {certificate: new, result: accepted}, healthy-members: 3, within: $(deadline), steady: 2s}
  - certificates: {issuer: next, trust: [user, next]}
  - expect: {served: {issuer: next}, within: $(deadline)}
  - expect: {served: {port: peer, issuer: next}, within: $(deadline)}
  - certificates: {issuer: next, reload: true}
  - expect: {tls: {certificate: old, result: refused}, healthy-members: 3, within: $(deadline), measure: rotation}
  - expect: {tls: {certificate: old, port: peer, result: refused}, within: $(deadline)}
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline)}
