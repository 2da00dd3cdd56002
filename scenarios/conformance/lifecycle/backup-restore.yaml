name: conformance/lifecycle/backup-restore
description: The cluster keeps serving during a backup, and a restore brings back exactly the data of that backup.
tags: [conformance, lifecycle, slow]
requirement: {id: lifecycle/backup-restore, deadline: 2m, takes: 50s}
lab: kind
target: statefulset
budgets: {snapshot-outage: 8s}
steps:
  - snapshot: backup
  - put: {key: /after-the-backup, value: lost}
  - restore: backup
  - expect: {healthy-members: 3, members: 3, same-data: true, within: $(deadline), measure: recovery}
  - get: {key: /after-the-backup, count: 0}
