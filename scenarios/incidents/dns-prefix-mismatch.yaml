name: incidents/dns-prefix-mismatch
description: external-dns writes under `/skydns`, and CoreDNS's `etcd` plugin reads another prefix.
source: https://github.com/kubernetes-sigs/external-dns/issues/1087
tags: [incident]
lab: containers
etcd: {members: 1}
values: {path: /skydns}
cases:
  - name: other-prefix
    set: {path: /coredns}
    must-fail: {check: dns, cause: dns-etcd-prefix-mismatch}
  - name: same-prefix
steps:
  - put: {key: /skydns/test/example/www/4a1c09e2, value: '{"host":"192.0.2.10","targetstrip":1}'}
  - corefile:
      replace: errors
      with: |
        etcd example.test {
            path $(path)
            endpoint $(endpoints.addresses)
        }
  - expect: {dns: {type: A, name: www.example.test, answers: [192.0.2.10]}}
