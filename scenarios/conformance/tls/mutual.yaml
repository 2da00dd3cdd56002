name: conformance/tls/mutual
description: The client and peer ports both use TLS and require a client certificate, and the cluster's own client is accepted.
tags: [conformance, tls, slow]
requirement: {id: tls/mutual, deadline: 5s, takes: 12s}
lab: kind
etcd: {tls: mutual}
steps:
  - expect: {tls: {as: client, result: accepted}, quorum: true, within: $(deadline)}
  - expect: {tls: {as: anonymous, result: refused}, within: $(deadline)}
  - expect: {tls: {as: anonymous, port: peer, result: refused}, within: $(deadline)}
