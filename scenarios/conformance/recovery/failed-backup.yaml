name: conformance/recovery/failed-backup
description: A backup that the S3 store refuses is reported as failed, and the next backup works.
tags: [conformance, recovery, slow]
# With Kubernetes' default `backoffLimit`, a Job tries for about 11 minutes before it fails.
requirement: {id: recovery/failed-backup, deadline: 15m, takes: 45s}
lab: kind
target: statefulset
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - s3-backup: {within: $(deadline)}
  - object-store: full
  - s3-backup: {fails: true, within: $(deadline)}
  - heal: all
  - s3-backup: {within: $(deadline)}
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 60s}
