name: founding/bootkube/http-to-https
description: etcd's client port moves to mutual TLS. kube-apiserver then needs https endpoints and certificates, and with them it still has its objects.
source: https://github.com/kubernetes-retired/bootkube/pull/433
tags: [founding, incident]
lab: containers
workload: none
values: {move: [], patience: 30s}
cases:
  - name: still-http
    set: {patience: 8s}
    must-fail: {check: object, cause: plaintext-to-tls-port}
  - name: moved
    set: {move: [apiserver: {}]}
steps:
  - apiserver: {}
  - expect: {apiserver: ready, within: 30s}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: from-http}}
  - configure: {members: all, tls: mutual, port: client}
  - expect: {tls: {as: anonymous, result: certificate-required}, same-data: true}
  - $(move)
  - expect: {object: {kind: ConfigMap, name: from-http}, within: $(patience)}
