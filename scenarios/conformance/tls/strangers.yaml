name: conformance/tls/strangers
description: The client and peer ports both refuse a certificate from another CA.
tags: [conformance, tls, slow]
requirement: {id: tls/strangers, deadline: 5s, takes: 12s}
lab: kind
etcd: {tls: mutual}
steps:
  - expect: {tls: {as: stranger, result: refused}, within: $(deadline)}
  - expect: {tls: {as: stranger, port: peer, result: refused}, within: $(deadline)}
  - expect: {quorum: true}
