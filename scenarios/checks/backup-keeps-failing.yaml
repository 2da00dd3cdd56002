name: checks/backup-keeps-failing
description: A backup that still fails when its `retry-for` has passed fails the step.
tags: [slow]
lab: kind
target: statefulset
workload: none
must-fail: {check: target, step: 2, says: saw it reported as failed}
steps:
  - object-store: full
  - s3-backup: {retry-for: 8s, within: 60s}
