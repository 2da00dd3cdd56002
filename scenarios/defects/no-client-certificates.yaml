name: defects/no-client-certificates
description: The client port does not require a client certificate.
tags: [defect, slow]
breaks: tls/mutual
parameters: {defects: [no-client-certificates]}
must-fail: {check: tls, says: "saw `accepted`"}
