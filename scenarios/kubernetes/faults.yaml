name: kubernetes/faults
description: Under a custom cluster domain, the operator is killed, a node is cut off, and the network, DNS, a disk and a certificate fail. The cluster recovers each time.
tags: [slow]
lab: kind
dns: {domain: corp.test}
etcd: {tls: mutual}
values:
  whole: [heal: all, expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 60s}]
steps:
  - kill-pod: etcd-operator
  - restart: follower
  - cut-node: leader
  - expect: {quorum: true, healthy-members: 2, within: 10s}
  - $(whole)
  - delay: {members: all, by: 30ms}
  - bandwidth: {members: follower, per-second: 1MiB}
  - loss: {members: follower, percent: 10}
  - stall-disk: {members: follower, by: 200ms}
  - expect: {quorum: true, within: 10s}
  - $(whole)
  - dns-fault: {member: follower, type: A, code: TIMEOUT}
  - dns-fault: {member: all, type: PTR, code: NXDOMAIN}
  - stop: coredns
  - expect: {dns: {type: A, member: all, code: TIMEOUT}, quorum: true}
  - $(whole)
  - expect: {dns: {type: PTR, member: all}, within: 15s}
  - certificate: {secret: {secret: etcd-server-tls, ca: server-ca.crt, certificate: server.crt, key: server.key}}
  - expect: {served: {latest: true, issuer: lab}, within: 30s}
  - heal: all
  - expect: {served: {issuer: etcd-ca}, within: 30s}
  - move-leader: follower
  - remove-member: follower
  - expect: {healthy-members: 3, learners: 0, pod: {member: last, state: Gone}, within: 60s}
