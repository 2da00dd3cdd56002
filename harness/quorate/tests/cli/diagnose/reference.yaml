name: reference
lab: kind
kind: {config: kind.yaml}
etcd: {tls: mutual}
workload: none
steps:
  - expect: {pod: {state: Ready, count: 3}, within: 30s}
  - run: [sh, save-diagnosis, reference]
  - run: [sh, save-diagnosis, reference-relayed, --relay, $(image.operator)]
  - expect: {faultless: true}

  - corefile: {remove: " in-addr.arpa"}
  - run: [sh, save-diagnosis, no-reverse-zone]
  - run: [sh, save-diagnosis, no-reverse-zone-relayed, --relay, $(image.operator)]
  - run: [sh, capture, no-reverse-zone]
  - heal: all

  - corefile: {replace: errors, with: "proxy example.test 127.0.0.1:5353", rejected: true}
  - run: [sh, save-diagnosis, removed-directive]
  - heal: all

  - stop: coredns
  - run: [sh, save-diagnosis, no-dns]
  - heal: all

  - withdraw: {kind: RoleBinding, metadata: {name: etcd-operator}}
  - kill: follower
  - expect: {log: {pod: etcd-operator, contains: is forbidden}, within: 15s}
  - run: [sh, save-diagnosis, no-role]
