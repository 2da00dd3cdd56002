name: checks/temporary-quorum
description: Neither `quorum` nor `version` comes true on a temporary etcd, even if that etcd served before the step began.
tags: [slow]
lab: kind
target: chart
etcd: {members: 1, version: 3.5.16}
parameters: {temporary-start: true}
steps:
  - kill: all
  - wait: 4s
  - expect: {quorum: true, same-data: true, within: 60s}
  - expect: {log: {member: all, contains: starting the lasting etcd}}
  - kill: all
  - expect: {version: 3.5.16, within: 60s}
  - expect: {log: {member: all, contains: starting the lasting etcd}}
