name: tls/strangers-refused
description: Both ports refuse a client with no certificate, and a client with a certificate from another CA. The cluster's own client is accepted.
tags: [smoke]
lab: containers
etcd: {members: 3, tls: mutual}
steps:
  - expect: {tls: {as: anonymous, result: certificate-required}}
  - expect: {tls: {as: stranger, result: unknown-ca}}
  - expect: {tls: {as: anonymous, port: peer, result: certificate-required}}
  - expect: {tls: {as: stranger, port: peer, result: unknown-ca}}
  - expect: {tls: {as: client, result: accepted}, quorum: true}
