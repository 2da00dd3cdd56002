name: checks/faults-across-nodes
description: A node that is cut off is still cut off after it restarts. The same holds for a partitioned member on that node.
tags: [slow]
lab: kind
target: statefulset
etcd: {tls: mutual}
workload: none
steps:
  - partition: follower
  - cut-node: last
  - power-cut: last
  - expect: {healthy-members: 2, within: 15s, for: 5s}
  - heal: last
  - expect: {log: {member: last, contains: restarting local member, since: start}, within: 60s}
  - expect: {healthy-members: 2, for: 5s}
  - heal: all
  - expect: {healthy-members: 3, same-data: true, within: 60s}
