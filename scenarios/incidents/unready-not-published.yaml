name: incidents/unready-not-published
description: Each pod waits for its own DNS name, but a Service without `publishNotReadyAddresses` publishes only the names of ready pods.
source: https://github.com/cilium/cilium-etcd-operator/issues/74
tags: [incident, slow]
lab: kind
cases:
  - name: unpublished
    set: {parameters.defects: [unready-not-published], etcd.ready-within: 25s}
    must-fail: {check: set-up, cause: dns-unready-not-published}
  - name: published
steps:
  - expect: {dns: {type: A, member: all}, healthy-members: 3}
