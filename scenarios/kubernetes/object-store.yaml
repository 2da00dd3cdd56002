name: kubernetes/object-store
description: The S3 store keeps a backup through its own faults, and serves it even while it is full.
tags: [slow]
lab: kind
target: statefulset
steps:
  - s3-backup: {restore-point: true, within: 60s}
  - cluster: destroy
  - object-store: down
  - heal: all
  - object-store: hung
  - heal: all
  - object-store: full
  - cluster: restore
  - expect: {healthy-members: 3, members: 3, same-data: true, within: 2m}
