name: conformance/tls/leaf-rotation
description: New certificates from the same CA are served with no outage, and a member can then rejoin.
tags: [conformance, tls, slow]
requirement: {id: tls/leaf-rotation, deadline: 90s, takes: 25s}
lab: kind
etcd: {tls: mutual}
budgets: {write-outage: 8s, service-outage: 15s}
before:
  - certificates: {issuer: user}
steps:
  - certificates: {issuer: user}
  - expect: {served: {issuer: user, latest: true}, within: $(deadline), measure: rotation}
  - expect: {served: {port: peer, issuer: user, latest: true}, within: $(deadline)}
  - kill: follower
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
