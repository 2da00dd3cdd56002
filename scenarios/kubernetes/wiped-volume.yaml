name: kubernetes/wiped-volume
description: A member's volume is emptied under it. The reference operator removes the member, and adds another.
tags: [slow]
lab: kind
steps:
  - wipe: follower
  - expect: {healthy-members: 2, within: 10s}
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 3m, measure: replacement}
