name: defects/always-ready
description: The operator's status always reports a healthy cluster.
tags: [defect, slow]
breaks: core/true-status
parameters: {defects: [always-ready]}
must-fail: {check: true-status, says: .status.members.ready}
