name: conformance/tls/mutual
description: Both ports speak TLS and demand a certificate, and the cluster's own client is served.
tags: [conformance, tls, slow]
requirement: {id: tls/mutual, deadline: 5s, takes: 12s}
lab: kind
etcd: {tls: mutual}
steps:
  - expect: {tls: {as: client, result: accepted}, quorum: true, within: $(deadline)}
  - expect: {tls: {as: anonymous, result: refused}, within: $(deadline)}
  - expect: {tls: {as: anonymous, port: peer, result: refused}, within: $(deadline)}
