name: defects/no-tolerations
description: The members do not tolerate the taint of control-plane nodes.
tags: [defect, slow]
breaks: lifecycle/control-plane-nodes
parameters: {defects: [no-tolerations]}
must-fail: {check: set-up, cause: missing-toleration}
