name: conformance/recovery/lost-node
description: When a follower's node is lost for good, with its volumes, the member is replaced on another node.
tags: [conformance, recovery, slow]
requirement: {id: recovery/lost-node, deadline: 90s, takes: 45s}
lab: kind
kind: {config: five-workers}
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  # A new leader would not know how much the member had stored, and would accept it back with no data under its old ID.
  - lose-node: follower
  - expect: {healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
