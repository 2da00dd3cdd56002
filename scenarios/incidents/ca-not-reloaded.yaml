name: incidents/ca-not-reloaded
description: A CA is added to the trusted CA file. etcd reads that file only at startup, so it refuses the new CA's clients until it restarts.
source: https://github.com/etcd-io/etcd/issues/11555
tags: [incident]
lab: containers
etcd: {members: 1, tls: mutual}
values: {fix: []}
cases:
  - name: running
    must-fail: {check: tls, cause: untrusted-ca}
  - name: restarted
    set: {fix: [restart: all]}
steps:
  - trust: {issuers: [lab, second]}
  - certificate: {name: newcomer, issuer: second, lasting: true}
  - $(fix)
  - expect: {tls: {certificate: newcomer, result: accepted}}
