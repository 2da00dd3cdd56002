name: members/force-new-cluster
description: A new cluster is forced from a member that was cut off. It drops the writes that it missed, and grows again.
lab: containers
etcd: {tls: mutual}
workload: {kv: 2, kubernetes: 1, cilium: 1, api: 1, revisions-in-txn: false}
steps:
  - wait: 2s
  - partition: follower
  - put: {key: /missed, value: x}
  - wait: 1s
  - force-new-cluster: last
  - get: {key: /missed, count: 0}
  - add-member: {}
  - add-member: {}
  # The flag must be gone, or this would remove the new members.
  - restart: all
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: 10s}
