name: incidents/expired-certificate
description: etcd's certificate expires. kube-apiserver keeps working over its open connections, and fails only when it next starts.
source: https://github.com/kubernetes/apiserver/issues/102
tags: [incident, slow]
lab: containers
etcd: {members: 1, tls: mutual}
values: {renew: []}
cases:
  - name: expired
    set: {steps.7.expect.within: 10s}
    must-fail: {check: apiserver, cause: certificate-expired}
  - name: renewed
    set: {renew: [certificate: {members: all, lasting: true}]}
steps:
  - apiserver: {}
  - expect: {apiserver: ready, within: 30s}
  - certificate: {members: all, port: client, lifetime: 2s, lasting: true}
  - expect: {tls: {result: expired}, within: 5s}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: written-after-expiry}}
  - $(renew)
  - apiserver: {}
  - expect: {apiserver: ready, within: 30s, measure: recovery}
