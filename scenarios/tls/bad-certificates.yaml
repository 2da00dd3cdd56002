name: tls/bad-certificates
description: A running member is given one bad certificate after another. Each is refused for the expected reason, and healing restores the original.
lab: containers
etcd: {members: 1, tls: mutual}
steps:
  - certificate: {members: all, port: client, names: [elsewhere.test, 192.0.2.1]}
  - expect: {tls: {result: wrong-name}, served: {names: [elsewhere.test, 192.0.2.1]}}
  - expect: {tls: {port: peer, result: accepted}}
  - certificate: {members: all, issuer: other}
  - expect: {tls: {result: untrusted-server}}
  - certificate: {members: all, lifetime: 0s}
  - expect: {tls: {result: expired}, within: 2s}
  - certificate: {members: all, mismatched-key: true}
  - exec:
      image: etcd
      command: [etcdctl, "--endpoints=$(endpoints)", --cacert=ca.crt, --cert=client.crt, --key=client.key, --command-timeout=1s, get, /a]
      fails: true
      output: deadline exceeded
  - expect: {log: {contains: private key does not match public key}, within: 5s}
  - heal: all
  - expect: {tls: {result: accepted}, served: {latest: true, issuer: lab}}
