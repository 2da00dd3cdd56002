name: defects/short-wildcards
description: The peer certificate lacks the name that a reverse lookup of a member's address returns.
tags: [defect, slow]
breaks: core/bootstrap
parameters: {defects: [short-wildcards]}
must-fail: {check: set-up, cause: peer-tls-wrong-reverse-name}
