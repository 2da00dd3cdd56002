name: defects/abandons-joiner
description: The operator never restarts a member that crashed while it joined.
tags: [defect, slow]
breaks: recovery/interrupted-join
parameters: {defects: [abandons-joiner]}
must-fail: {check: healthy-members, says: "saw 3 "}
