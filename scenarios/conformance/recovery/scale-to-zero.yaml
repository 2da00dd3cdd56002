name: conformance/recovery/scale-to-zero
description: A cluster that is scaled to zero and back has all of its data.
tags: [conformance, recovery, slow]
requirement: {id: recovery/scale-to-zero, deadline: 2m, takes: 30s}
lab: kind
target: statefulset
steps:
  - cluster: stop
  - expect: {pod: {state: Gone}, for: 3s}
  - cluster: start
  - expect: {healthy-members: 3, members: 3, within: $(deadline), measure: recovery}
  - expect: {same-cluster: true, same-data: true}
