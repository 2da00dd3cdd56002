name: checks/password-on-old-etcd
description: Quorate logs in for a maintenance call, and drops its token once authentication is off.
tags: [slow]
lab: containers
etcd: {auth: password}
workload: none
matrix: {etcd.version: [3.4.23, 3.5.16]}
steps:
  - defragment: {via: all}
  - auth: {enabled: false}
  - put: {key: /a, value: b, via: all}
