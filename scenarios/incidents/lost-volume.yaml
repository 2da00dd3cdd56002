name: incidents/lost-volume
description: A member comes back on an empty volume with its first flags, under an identity that the cluster knows, and exits.
source: https://github.com/bitnami/charts/issues/15783
tags: [incident, slow]
lab: containers
values: {fix: []}
cases:
  - name: same-identity
    must-fail: {check: healthy-members, cause: member-lost-data}
  - name: added-again
    set: {fix: [remove-member: last, add-member: {instead-of: last}]}
steps:
  - wipe: follower
  - $(fix)
  - expect: {healthy-members: 3, same-data: true, within: 5s}
