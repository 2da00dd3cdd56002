name: calls/auth
description: With authentication on, a user can use only the prefixes that were granted, and the workload keeps running.
lab: containers
etcd: {members: 1, tls: mutual}
steps:
  - auth: {enabled: true, users: [{name: app, password: secret, write: /app/, read: /shared/}]}
  - put: {key: /app/a, value: mine, user: "app:secret"}
  - get: {key: /shared/a, count: 0, user: "app:secret"}
  - put: {key: /shared/a, value: theirs, user: "app:secret", error: permission denied}
  - get: {key: /app/a, user: "app:guess", error: authentication failed}
  - auth: {enabled: false}
  - get: {key: /app/a, value: mine}
