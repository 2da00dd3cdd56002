name: defects/no-compaction
description: Nothing compacts the history, so overwrites fill the quota.
tags: [defect, slow]
breaks: recovery/quota
parameters:
  defects: [no-compaction]
  pod-policy: {etcdEnv: [{name: ETCD_QUOTA_BACKEND_BYTES, value: "25165824"}]}
must-fail: {check: call, cause: quota-exceeded, says: database space exceeded}
