name: incidents/removed-plugin
description: A Corefile with `proxy`, which CoreDNS 1.5 removed, stops CoreDNS at its next start.
source: https://github.com/istio/istio.io/issues/4715
tags: [incident]
lab: containers
etcd: {members: 1}
values: {plugin: forward}
cases:
  - name: proxy
    set: {plugin: proxy}
    must-fail: {check: dns, cause: corefile-removed-directive}
  - name: forward
steps:
  - corefile: {replace: errors, with: "$(plugin) example.test 127.0.0.1:5353", then: restart}
  - expect: {dns: {type: A, member: all}}
