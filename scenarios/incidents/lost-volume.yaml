name: incidents/lost-volume
description: A member restarts on an empty volume with its original flags. The cluster already knows its member ID, so it exits.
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
