name: members/rolling-upgrade
description: Under load, the members go from 3.4 to 3.5 one at a time.
tags: [slow]
lab: containers
etcd: {version: 3.4.23, tls: mutual}
# The workload has no watches, because etcd 3.4.23 has the watch bugs that `incidents/` reproduces.
workload: kv
budgets: {write-outage: 8s}
steps:
  - configure: {members: all, version: 3.5.16}
  - expect: {version: 3.5.16, healthy-members: 3, same-cluster: true, same-data: true, within: 10s}
