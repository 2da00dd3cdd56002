name: conditions/kubernetes
description: Each case has a condition that is false, and passes only if that condition fails for the reason in `says`.
lab: kind
kind: {config: one-node}
etcd: {members: 1}
workload: none
values: {check: []}
steps: [$(check)]
cases:
  - name: nodes
    set: {check: [expect: {nodes: 2}]}
    must-fail: {check: nodes, says: 2 nodes; saw 1}
  - name: spread
    set: {check: [expect: {spread: false}]}
    must-fail: {check: spread, says: saw members that are kept apart}
  - name: true-status
    set:
      check:
        - expect: {true-status: true, steady: 1s, within: 30s}
        - expect: {true-status: false}
    must-fail: {check: true-status, says: saw a true status}
  - name: service
    set:
      check:
        - operator: stop
        - patch: {kind: Service, name: etcd-client, merge: {spec: {selector: {app: elsewhere}}}}
        - expect: {service: false, within: 10s}
        - expect: {service: true}
    must-fail: {check: service, says: no ready endpoint}
  - name: leftovers
    set:
      parameters: {defects: [orphans]}
      check: [cluster: delete, expect: {leftovers: false}]
    must-fail: {check: leftovers, says: Service etcd}
  - name: faultless
    set: {check: [stop: coredns, expect: {faultless: true}]}
    must-fail: {check: faultless, says: dns-unavailable}
  - name: replaced
    set:
      kind.config: five-workers
      etcd.members: 3
      parameters: {defects: [recreates-claims]}
      check: [lose-node: follower, expect: {replaced: true}]
    must-fail: {check: replaced, says: saw the old ID, also: [no-panic]}
