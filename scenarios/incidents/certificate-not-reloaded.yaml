name: incidents/certificate-not-reloaded
description: A client that connects by IP address sends no server name, so etcd serves it the old certificate that it loaded at startup.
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
