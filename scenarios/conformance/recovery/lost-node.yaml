name: conformance/recovery/lost-node
description: When a follower's node is lost for good, with its volumes, the member is replaced on another node.
tags: [conformance, recovery, slow]
requirement: {id: recovery/lost-node, deadline: 2m, takes: 105s}
lab: kind
kind: {config: five-workers}
budgets: {write-outage: 8s, service-outage: 15s}
steps:
  - lose-node: follower
  # etcd may accept an empty member under its old ID, although that member has forgotten its votes and its log.
  - expect: {replaced: true, healthy-members: 3, members: 3, same-cluster: true, same-data: true, within: $(deadline), measure: recovery}
