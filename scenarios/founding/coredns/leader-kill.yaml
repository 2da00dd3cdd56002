name: founding/coredns/leader-kill
description: CoreDNS serves external-dns's records from etcd. The records survive losing the leader of three members, but not losing a single-pod etcd.
source: https://github.com/kubernetes-sigs/external-dns/blob/00a70938891a8f007fa91ef595750dee919b5b56/docs/tutorials/coredns.md
tags: [founding, incident]
lab: kind
workload: none
values: {scheme: http, patience: 8s}
cases:
  - name: single-pod
    set: {target: single-pod, etcd.members: 1, patience: 20s}
    must-fail: {check: dns, cause: cluster-rebuilt-empty, says: NXDOMAIN, also: [cluster-id]}
  - name: https-writer
    set: {scheme: https, etcd.members: 1}
    must-fail: {check: exec, cause: tls-to-plaintext-port, step: 3}
  - name: three-members
steps:
  - apply: ../../../fixtures/manifests/coredns-on-etcd.yaml
  - expect: {pod: {state: Ready}, within: 30s}
  - exec:
      image: etcd
      command:
        - etcdctl
        - --endpoints=$(scheme)://etcd-client.$(namespace).svc:2379
        - put
        - /skydns/test/example/www/4a1c09e2
        - '{"host":"192.0.2.10","text":"\"heritage=external-dns,external-dns/owner=default\"","targetstrip":1}'
  - expect: {pod: {name: records-dns, state: Ready}, within: 30s}
  - expect: {dns: &record {server: records-dns, type: A, name: www.example.test, answers: [192.0.2.10]}, within: 10s}
  - kill: leader
  - expect: {dns: *record, within: $(patience), for: 2s, measure: without-answers}
