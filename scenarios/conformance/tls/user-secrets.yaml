name: conformance/tls/user-secrets
description: Members serve the certificates that the user put in their Secrets, even after a member is replaced.
tags: [conformance, tls, slow]
requirement: {id: tls/user-secrets, deadline: 60s, takes: 20s}
lab: kind
etcd: {tls: mutual}
budgets: {write-outage: 8s, service-outage: 15s}
before:
  - certificates: {issuer: user}
steps:
  - expect: {served: {issuer: user, latest: true}}
  - expect: {served: {port: peer, issuer: user, latest: true}}
  - kill: follower
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
  - expect: {served: {issuer: user, latest: true}}
  - expect: {served: {port: peer, issuer: user, latest: true}}
