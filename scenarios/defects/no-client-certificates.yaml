name: defects/no-client-certificates
description: The client port serves anyone.
tags: [defect, slow]
breaks: tls/mutual
parameters: {defects: [no-client-certificates]}
must-fail: {check: tls, says: "saw `accepted`"}
