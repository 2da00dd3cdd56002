name: defects/hasty-upgrade
description: An upgrade takes the next member down without waiting for the last.
tags: [defect, slow]
breaks: lifecycle/etcd-upgrade
parameters: {defects: [hasty-upgrade]}
must-fail: {check: budget, says: majority-down}
