name: defects/late-blind-probe
description: The chart's probe does not detect a lost quorum. The probe also starts late, so at first the PodDisruptionBudget refuses every eviction.
tags: [defect, slow]
breaks: core/drain-while-ill
target: chart
parameters: {readiness-delay: 30, readiness-path: /metrics}
must-fail: {check: quorum, cause: drain-broke-quorum}
