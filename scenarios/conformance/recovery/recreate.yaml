name: conformance/recovery/recreate
description: A cluster that is deleted and created again over its old volumes serves as one cluster, with all of its old data or with none.
tags: [conformance, recovery, slow]
requirement: {id: recovery/recreate, deadline: 2m, takes: 30s}
lab: kind
target: statefulset
steps:
  # The checks on the history reject a cluster that has only some of its old data.
  - cluster: recreate
  - expect: {healthy-members: 3, within: $(deadline), measure: recovery}
  - expect: {healthy-members: 3, members: 3, for: 5s}
