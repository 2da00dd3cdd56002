# `quorate validate FILE` checks this file, and `quorate run FILE` runs it.
# The next line enables completion in editors. After an upgrade, run `quorate schema > scenario.schema.json`.
# yaml-language-server: $schema=scenario.schema.json
name: {name}
description: The cluster elects a new leader, and the old one rejoins.
lab: {lab}
etcd: {members: 3, tls: mutual}
steps:
  - kill: leader
  - expect: {quorum: true, within: 8s, measure: failover}
  - heal: all
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 60s}
