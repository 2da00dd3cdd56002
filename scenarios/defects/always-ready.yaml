name: defects/always-ready
description: The status says that all is well, whatever happens.
tags: [defect, slow]
breaks: core/true-status
parameters: {defects: [always-ready]}
must-fail: {check: true-status, says: .status.members.ready}
