name: tls/strangers-refused
description: A client with no certificate, and one from another CA, are refused on both ports. The right one is accepted.
tags: [smoke]
lab: containers
etcd: {members: 3, tls: mutual}
steps:
  - expect: {tls: {as: anonymous, result: certificate-required}}
  - expect: {tls: {as: stranger, result: unknown-ca}}
  - expect: {tls: {as: anonymous, port: peer, result: certificate-required}}
  - expect: {tls: {as: stranger, port: peer, result: unknown-ca}}
  - expect: {tls: {as: client, result: accepted}, quorum: true}
