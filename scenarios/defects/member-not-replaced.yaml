name: defects/member-not-replaced
description: A plain StatefulSet starts the lost member again on an empty volume, and nothing changes etcd's member list.
tags: [defect, slow]
breaks: recovery/lost-node
target: statefulset
must-fail: {check: healthy-members, cause: member-lost-data, also: [no-panic]}
