name: conformance/recovery/quota
description: Under steady overwrites the database stops growing, so that it never reaches its quota.
tags: [conformance, recovery, slow]
requirement: {id: recovery/quota, deadline: 2m, takes: 50s}
lab: kind
# Only the target may compact. This workload also has no watch, which etcd's bugs in compaction could break.
workload: {kv: 2}
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - overwrite: {key: /overwritten, total: 128MiB, over: $(deadline)}
  - expect: {quorum: true, healthy-members: 3, alarm: none, same-cluster: true, same-data: true, within: 10s}
