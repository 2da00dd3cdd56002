name: conformance/recovery/power-loss
description: When all members' nodes lose power at once under load, the cluster comes back by itself with every acknowledged write.
tags: [conformance, recovery, slow]
requirement: {id: recovery/power-loss, deadline: 2m, takes: 80s}
lab: kind
steps:
  - wait: 3s
  - power-cut: all
  - expect: {healthy-members: 3, members: 3, within: $(deadline), measure: recovery}
  - expect: {same-cluster: true, same-data: true}
