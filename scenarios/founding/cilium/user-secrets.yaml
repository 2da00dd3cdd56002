name: founding/cilium/user-secrets
description: The operator overwrites a user's `cilium-etcd-secrets` if certificate generation is on, or if any of its four Secrets is missing.
source: https://github.com/cilium/cilium-etcd-operator/blob/fdf1993dded89db77742916a9e55ef898a4e5ad0/main.go
tags: [founding, incident]
lab: kind
etcd: {members: 1, tls: mutual}
parameters: {cluster: cilium-etcd, defects: [overwrite-secrets]}
workload: none
values:
  peer:
    - certificate:
        secret: {secret: cilium-etcd-peer-tls, ca: peer-ca.crt, certificate: peer.crt, key: peer.key}
        names: ["*.cilium-etcd.$(namespace).svc", "*.cilium-etcd.$(namespace).svc.$(domain)"]
cases:
  - name: generation-on
    set: {parameters.defects: [generate-secrets]}
    must-fail: &replaced {check: object, cause: client-secret-replaced}
  - name: one-missing
    set: {peer: []}
    must-fail: *replaced
  - name: all-four
before:
  - $(peer)
  - certificate:
      secret: {secret: cilium-etcd-server-tls, ca: server-ca.crt, certificate: server.crt, key: server.key}
      names: ["*.cilium-etcd.$(namespace).svc", "*.cilium-etcd.$(namespace).svc.$(domain)", "cilium-etcd-client.$(namespace).svc"]
  - certificate:
      secret: {secret: cilium-etcd-client-tls, ca: etcd-client-ca.crt, certificate: etcd-client.crt, key: etcd-client.key}
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: cilium-etcd-secrets}, data: &mine {etcd-client.key: bWluZQ==}}
steps:
  - expect: {object: {kind: Secret, name: cilium-etcd-secrets, has: {data: *mine}}}
  - expect: {served: {issuer: lab, latest: true}}
