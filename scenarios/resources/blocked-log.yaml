name: resources/blocked-log
description: A member whose log nobody reads hangs at its next line, and goes on once the log is read.
source: https://github.com/etcd-io/etcd/issues/22326
tags: [slow]
lab: containers
steps:
  - block-log: follower
  - expect: {healthy-members: 3}
  # Every member logs an election.
  - kill: leader
  - expect: {quorum: false, within: 10s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 20s}
