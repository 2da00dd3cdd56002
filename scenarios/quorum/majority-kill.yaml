name: quorum/majority-kill
description: Three of five members are killed. Nothing commits until they return, and nothing is lost.
lab: containers
etcd: {members: 5, tls: none}
workload: mixed
steps:
  - expect: {tls: {result: not-tls}}
  - kill: majority
  - expect: {quorum: false, healthy-members: 0}
  - expect: {pod: {member: last, state: Exited}}
  - expect: {log: {member: last, contains: ready to serve client requests, since: start}}
  - heal: all
  - expect: {healthy-members: 5, same-cluster: true, same-data: true, within: 15s}
