name: defects/service-selects-nothing
description: The selector of the chart's client Service matches no pod, although every member serves.
tags: [defect, slow]
breaks: core/service
target: chart
parameters: {service-selector: {app: elsewhere}}
must-fail: {check: set-up, says: no ready endpoint}
