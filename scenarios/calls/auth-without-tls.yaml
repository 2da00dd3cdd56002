name: calls/auth-without-tls
description: A chart turned passwords on, without TLS. The volume keeps that, and a client without a login is refused.
source: https://github.com/bitnami/charts/issues/2433
tags: [slow]
lab: containers
etcd: {members: 1}
workload: none
values: {fix: []}
cases:
  - name: still-on
    must-fail: {check: exec, says: user name is empty}
  - name: turned-off
    set: {fix: [auth: {enabled: false}]}
steps:
  - auth: {enabled: true}
  - restart: all
  - $(fix)
  - exec: {image: etcd, command: [etcdctl, "--endpoints=$(endpoints)", put, /greeting, hello]}
