name: defects/unready-not-published
description: A member has no DNS record until it is ready, and cannot become ready without that record.
tags: [defect, slow]
breaks: core/bootstrap
parameters: {defects: [unready-not-published]}
must-fail: {check: set-up, cause: dns-unready-not-published}
