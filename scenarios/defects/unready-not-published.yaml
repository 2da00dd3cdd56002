name: defects/unready-not-published
description: A member has no DNS record until it is ready, and is not ready until it has one.
tags: [defect, slow]
breaks: core/bootstrap
parameters: {defects: [unready-not-published]}
must-fail: {check: set-up, cause: dns-unready-not-published}
