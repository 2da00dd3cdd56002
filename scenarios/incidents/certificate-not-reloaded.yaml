name: incidents/certificate-not-reloaded
description: A client that dials by address sends no server name, and is given the certificate that etcd loaded at its start.
source: https://github.com/etcd-io/etcd/issues/9541
tags: [incident, etcd-bug, slow]
lab: containers
etcd: {members: 1, tls: mutual, urls: addresses}
cases:
  - name: 3.2.17
    set: {etcd.version: 3.2.17}
    must-fail: {check: served, says: an earlier certificate}
  - name: 3.2.20
    set: {etcd.version: 3.2.20}
workload: none
steps:
  - certificate: {members: all, lasting: true}
  - expect: {served: {latest: true}, quorum: true}
