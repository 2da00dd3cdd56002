name: defects/backup-ignores-errors
description: The backup's script goes on after a failed upload, so its Job always succeeds.
tags: [defect, slow]
breaks: recovery/failed-backup
target: statefulset
parameters: {after-upload: "; echo done"}
must-fail: {check: target, step: 3, says: saw it reported as succeeded}
