name: findings/update-promotes-learner
description: An update of a learner's peer URL makes it a voter.
source: https://github.com/etcd-io/etcd/pull/21737
tags: [etcd-bug, slow]
lab: containers
etcd: {version: 3.5.30, members: 1}
workload: none
must-fail: {check: membership, says: to keep their roles, step: 2}
steps:
  - add-member: {learner: true}
  - update-member: {members: last, peer-url: "http://$(member.host):2380"}
