name: defects/recreates-claims
description: Like a plain StatefulSet, the operator waits for a claim on a lost node, and never replaces its member.
tags: [defect, slow]
breaks: recovery/lost-node
parameters: {defects: [recreates-claims, restarts-empty]}
# After the heal, the member starts on a new, empty claim. Whether it panics depends on timing.
must-fail: {check: replaced, says: saw the old ID, also: [no-panic]}
