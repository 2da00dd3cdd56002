name: defects/add-before-remove
description: The operator adds a voter before it removes the dead one, which etcd refuses.
tags: [defect, slow]
breaks: lifecycle/wiped-volume
parameters: {defects: [add-before-remove]}
must-fail: {check: healthy-members}
