name: checks/temporary-start
description: A temporary etcd, which a start script stops again, ends neither the set-up nor a recovery.
tags: [slow]
lab: kind
target: chart
parameters: {temporary-start: true}
steps:
  - expect: {healthy-members: 3, for: 3s}
  - kill: follower
  - expect: {healthy-members: 3, within: 60s, measure: recovery}
  - expect: {log: {member: last, contains: starting the lasting etcd}}
  - restart: follower
  - expect: {log: {member: last, contains: starting the lasting etcd}, healthy-members: 3, for: 3s}
