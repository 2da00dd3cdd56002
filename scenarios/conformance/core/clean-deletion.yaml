name: conformance/core/clean-deletion
description: Deleting the cluster removes its members and every other object that was created for it, except volumes and CRDs.
tags: [conformance, core, slow]
requirement: {id: core/clean-deletion, deadline: 45s, takes: 20s}
lab: kind
steps:
  - expect: {quorum: true, for: 1s}
  - cluster: delete
  - expect: {pod: {state: Gone}, within: $(deadline), measure: deletion}
  - expect: {leftovers: false, within: $(deadline)}
