name: founding/bootkube/client-certificates
description: With mutual TLS on etcd, kube-apiserver becomes ready only with the right CA, certificate and key. It then survives the loss of a member.
source: https://github.com/kubernetes-retired/bootkube/issues/389
tags: [founding, incident]
lab: containers
etcd: {tls: mutual}
workload: none
values: {flags: [], without: [], patience: 8s}
cases:
  - name: no-flags
    set: {without: [--etcd-cafile, --etcd-certfile, --etcd-keyfile]}
    must-fail: {check: apiserver, cause: client-certificate-missing, step: 2}
  - name: wrong-ca
    set: {flags: [--etcd-cafile=/lab/kubernetes-ca.crt]}
    must-fail: {check: apiserver, cause: untrusted-ca, step: 2}
  - name: wrong-key
    set: {flags: [--etcd-keyfile=/lab/client.crt]}
    must-fail: {check: apiserver, cause: wrong-pem, step: 2}
  - name: right-files
    set: {patience: 30s}
steps:
  - apiserver: {flags: $(flags), without: $(without)}
  - expect: {apiserver: ready, within: $(patience)}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: before}}
  - get: {key: /registry/configmaps/$(namespace)/before, count: 1}
  - kill: leader
  - expect: {quorum: true, object: {kind: ConfigMap, name: before}, within: 15s}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: after}}
  - get: {key: /registry/configmaps/$(namespace)/, prefix: true, count: 2}
