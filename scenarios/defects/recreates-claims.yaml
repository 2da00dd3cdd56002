name: defects/recreates-claims
description: Like a plain StatefulSet, the operator starts a lost node's member again on an empty volume, under its old identity.
tags: [defect, slow]
breaks: recovery/lost-node
parameters: {defects: [recreates-claims, restarts-empty]}
# Whether the empty member panics depends on timing.
must-fail: {check: replaced, says: saw the old ID, also: [no-panic]}
