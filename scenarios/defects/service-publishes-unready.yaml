name: defects/service-publishes-unready
description: The chart's client Service publishes pods that are not Ready, so clients are sent to a member without a quorum.
tags: [defect, slow]
breaks: core/service
target: chart
parameters: {publish-unready: true}
must-fail: {check: service, says: which does not serve}
