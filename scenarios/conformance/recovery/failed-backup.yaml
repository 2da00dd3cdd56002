name: conformance/recovery/failed-backup
description: A backup that the S3 store refuses is reported as failed, and backups work again once the store does.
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
  # A target may back off after a failure, and refuse backups meanwhile.
  - s3-backup: {within: $(deadline), retry-for: 2m}
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 60s}
