name: checks/rollout
description: Every member serves between two pods of a rolling update. That must not count as the end of the change, even during a fault.
tags: [slow]
lab: kind
target: chart
steps:
  - patch: {kind: StatefulSet, name: etcd, merge: {spec: {minReadySeconds: 5, template: {metadata: {labels: {rolled: once}}}}}}
  - expect: {healthy-members: 3, within: 2m}
  - expect: {object: {kind: StatefulSet, name: etcd, has: {status: {updatedReplicas: 3}}}}
  - stall-disk: {members: etcd-0, by: 10ms}
  - patch: {kind: StatefulSet, name: etcd, merge: {spec: {template: {metadata: {labels: {rolled: twice}}}}}}
  - expect: {healthy-members: 3, within: 2m}
  - expect: {object: {kind: Pod, name: etcd-0, has: {metadata: {labels: {rolled: twice}}}}}
  - heal: all
