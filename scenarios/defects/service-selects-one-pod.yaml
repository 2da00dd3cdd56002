name: defects/service-selects-one-pod
description: The chart's client Service selects only one member, so clients are cut off whenever that member is.
tags: [defect, slow]
breaks: core/service
target: chart
parameters: {service-selector: {statefulset.kubernetes.io/pod-name: etcd-1}}
must-fail: {check: service, says: no ready endpoint}
