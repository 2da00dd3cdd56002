name: checks/temporary-start
description: A start script runs a temporary etcd and then stops it. That must not count as the end of set-up or of a recovery.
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
