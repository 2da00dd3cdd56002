name: conformance/recovery/s3-restore
description: After the cluster and all of its volumes are lost, its backup in S3 brings back the data.
tags: [conformance, recovery, slow]
requirement: {id: recovery/s3-restore, deadline: 2m, takes: 50s}
lab: kind
target: statefulset
steps:
  - s3-backup: {restore-point: true, within: $(deadline)}
  - cluster: destroy
  - cluster: restore
  - expect: {healthy-members: 3, members: 3, within: $(deadline), measure: recovery}
  - expect: {same-data: true}
