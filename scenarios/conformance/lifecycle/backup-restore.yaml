name: conformance/lifecycle/backup-restore
description: A restore brings back exactly the data of the backup.
tags: [conformance, lifecycle, slow]
requirement: {id: lifecycle/backup-restore, deadline: 2m, takes: 50s}
lab: kind
target: statefulset
steps:
  - snapshot: backup
  - put: {key: /after-the-backup, value: lost}
  - restore: backup
  - expect: {healthy-members: 3, members: 3, same-data: true, within: $(deadline), measure: recovery}
  - get: {key: /after-the-backup, count: 0}
