name: defects/short-wildcards
description: The peers' certificate lacks the name that their addresses map to.
tags: [defect, slow]
breaks: core/bootstrap
parameters: {defects: [short-wildcards]}
must-fail: {check: set-up, cause: peer-tls-wrong-reverse-name}
