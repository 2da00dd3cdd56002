name: incidents/negative-cache
description: The members' names are looked up just before their records exist, and the cached NXDOMAIN keeps the cluster from forming.
source: https://github.com/kubernetes/kubernetes/issues/74092
tags: [incident]
lab: containers
etcd: {ready-within: 10s}
values: {seconds: 1}
cases:
  - name: cached-30s
    set: {seconds: 30}
    must-fail: {check: set-up, cause: dns-negative-cache}
  - name: cached-1s
before:
  - corefile: {replace: errors, with: "errors\n    cache {\n        denial 9984 $(seconds) $(seconds)\n    }"}
  - unpublish: all
  - expect: {dns: {type: A, member: all, code: NXDOMAIN}}
  - heal: last
steps:
  - expect: {dns: {type: A, member: all}, healthy-members: 3}
