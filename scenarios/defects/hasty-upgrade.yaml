name: defects/hasty-upgrade
description: An upgrade stops the next member without waiting for the previous one to return.
tags: [defect, slow]
breaks: lifecycle/etcd-upgrade
parameters: {defects: [hasty-upgrade]}
must-fail: {check: budget, says: majority-down}
