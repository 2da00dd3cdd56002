name: checks/restore-after-growth
description: A restore makes one cluster of the current members, although each of them joined a different membership.
tags: [slow]
lab: containers
etcd: {members: 1}
steps:
  - add-member: {}
  - add-member: {}
  - snapshot: grown
  - restore: grown
  - expect: {healthy-members: 3, members: 3, same-data: true, within: 20s}
