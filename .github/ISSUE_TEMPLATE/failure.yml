name: A failure of etcd, an operator or Quorate
description: Report it with a scenario, so that anyone can run it again.
body:
  - type: textarea
    id: happened
    attributes:
      label: What happened, and what did you expect?
    validations:
      required: true
  - type: textarea
    id: scenario
    attributes:
      label: The scenario
      description: >-
        `quorate init` writes one to start from, and docs/incidents.md shows how a report becomes one. If it does not
        fail yet, paste the nearest that you have. Add the target file if it is your own.
      render: yaml
    validations:
      required: true
  - type: textarea
    id: output
    attributes:
      label: What `quorate run` printed
      description: With its `again` line, which has the seed. Attach the output folder if you can.
      render: text
  - type: input
    id: frequency
    attributes:
      label: How often does it fail?
      description: "`quorate run FILE --repeat 10` gives the hit rate."
  - type: textarea
    id: host
    attributes:
      label: The output of `quorate --version` and `quorate doctor`
      render: text
