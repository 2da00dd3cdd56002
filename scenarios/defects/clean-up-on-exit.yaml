name: defects/clean-up-on-exit
description: The operator deletes the members when it is told to stop.
tags: [defect, slow]
breaks: core/operator-absence
parameters: {defects: [clean-up-on-exit]}
must-fail: {check: healthy-members, cause: members-owned-by-operator}
