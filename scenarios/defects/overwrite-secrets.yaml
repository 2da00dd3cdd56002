name: defects/overwrite-secrets
description: The operator replaces the user's certificates with its own.
tags: [defect, slow]
breaks: tls/user-secrets
parameters: {defects: [overwrite-secrets]}
must-fail: {check: served, says: saw the issuer etcd-ca, step: 2}
