name: defects/restarts-empty
description: A member whose data is gone starts again under its old identity.
tags: [defect, slow]
breaks: lifecycle/wiped-volume
parameters: {defects: [restarts-empty]}
must-fail: {check: no-panic, cause: member-lost-data, says: tocommit}
