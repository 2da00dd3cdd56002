name: members/replace
description: A learner joins, is promoted and becomes the leader. Then one of the original members is removed.
lab: containers
etcd: {tls: mutual}
steps:
  - add-member: {learner: true}
  - expect: {learners: 1, healthy-members: 3, within: 5s}
  - promote: last
  - expect: {learners: 0, healthy-members: 4, within: 10s}
  - move-leader: etcd-3
  - remove-member: etcd-0
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 10s}
