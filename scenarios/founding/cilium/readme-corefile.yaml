name: founding/cilium/readme-corefile
description: The Corefile in the operator's README has `upstream` and `proxy`. CoreDNS ignores that file on a reload, and exits at its next start.
source: https://github.com/cilium/cilium-etcd-operator/blob/fdf1993dded89db77742916a9e55ef898a4e5ad0/README.md
tags: [founding, incident]
lab: kind
etcd: {members: 1, tls: mutual}
workload: none
values: {old: ttl 5, new: ttl 4, rejected: false}
cases:
  - name: upstream
    set: {new: upstream, rejected: true}
    must-fail: {check: dns, cause: corefile-removed-directive, says: PTR}
  - name: proxy
    set: {old: errors, new: "proxy example.test 127.0.0.1:5353", rejected: true}
    must-fail: {check: dns, cause: corefile-removed-directive, says: PTR}
  - name: forward
    set: {old: errors, new: "forward example.test 127.0.0.1:5353"}
steps:
  - corefile: {replace: $(old), with: $(new), rejected: $(rejected)}
  - expect: {dns: {type: A, member: all}}
  - kill-pod: coredns
  - expect: {dns: {type: PTR, member: all}, within: 15s}
