name: checks/rollout
description: Every member serves between two pods of a rolling update. That must not count as the end of the change.
tags: [slow]
lab: kind
target: chart
steps:
  - patch: {kind: StatefulSet, name: etcd, merge: {spec: {minReadySeconds: 5, template: {metadata: {labels: {rolled: "yes"}}}}}}
  - expect: {healthy-members: 3, within: 2m}
  - expect: {object: {kind: StatefulSet, name: etcd, has: {status: {updatedReplicas: 3}}}}
