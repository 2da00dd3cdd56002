name: checks/password-login
description: With authentication on, the workload, the polls and the calls log in, and log in again after a restart or a restore.
lab: containers
# This release needs a login for its status too.
etcd: {auth: password, version: 3.5.30}
workload: mixed
cases:
  - name: plain
  - name: tls
    set: {etcd.tls: mutual, tags: [slow]}
  - name: certificate
    set: {etcd.tls: mutual, etcd.auth: certificate, tags: [slow]}
steps:
  - get: {key: /a, user: "root:wrong", error: authentication failed}
  - snapshot: early
  - kill: leader
  - expect: {quorum: true, within: 8s}
  - heal: all
  - expect: {healthy-members: 3, within: 15s}
  - restore: early
  - expect: {healthy-members: 3, same-data: true, within: 20s}
  - add-member: {learner: true}
  - expect: {learners: 1, version: 3.5.30, within: 10s}
  - promote: last
  - put: {key: /a, value: b, via: all}
