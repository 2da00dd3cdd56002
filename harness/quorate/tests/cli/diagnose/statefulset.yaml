name: statefulset
lab: kind
kind: {config: kind.yaml}
target: statefulset
etcd: {tls: mutual}
workload: none
values:
  secret: &secret {secret: etcd-member, ca: ca.crt, certificate: tls.crt, key: tls.key}
  names: &names ["*.etcd.$(namespace).svc", "*.etcd.$(namespace).svc.$(domain)"]
  served: &served {served: {latest: true}, within: 30s}
steps:
  - expect: {pod: {state: Ready, count: 3}, within: 30s}
  - run: [sh, save-diagnosis, statefulset]
  - run: [sh, save-diagnosis, statefulset-by-target, --target, statefulset]
  - run: [sh, capture, healthy]

  - withdraw: {kind: PodDisruptionBudget, metadata: {name: etcd}}
  - run: [sh, save-diagnosis, no-budget]
  - heal: all
  - patch: {kind: PodDisruptionBudget, name: etcd, merge: {spec: {maxUnavailable: 2}}}
  - run: [sh, save-diagnosis, loose-budget]
  - patch: {kind: PodDisruptionBudget, name: etcd, merge: {spec: {maxUnavailable: 1}}}

  - patch: {kind: Service, name: etcd, merge: {spec: {publishNotReadyAddresses: false}}}
  - run: [sh, save-diagnosis, ready-only]
  - patch: {kind: Service, name: etcd, merge: {spec: {publishNotReadyAddresses: true, selector: {app: other}}}}
  - expect: {dns: {type: A, member: all, code: NXDOMAIN}, within: 15s}
  - run: [sh, save-diagnosis, unselected]
  - patch: {kind: Service, name: etcd, merge: {spec: {selector: {app: etcd}}}}
  - expect: {dns: {type: PTR, member: all}, within: 15s}

  - run: [sh, -c, "kubectl label nodes --all topology.kubernetes.io/zone=a && kubectl label nodes -l node-role.kubernetes.io/control-plane --overwrite topology.kubernetes.io/zone=b"]
  - run: [sh, save-diagnosis, one-zone]
  - run: [kubectl, label, nodes, --all, topology.kubernetes.io/zone-]

  - pause: follower
  - run: [sh, save-diagnosis, paused]
  - heal: all
  - expect: {healthy-members: 3, within: 30s}

  - taint: {nodes: all, key: full}
  - kill: follower
  - expect: {pod: {state: Pending, count: 1}, within: 15s}
  - run: [sh, save-diagnosis, pending]
  - partition: leader
  - run: [sh, save-diagnosis, partitioned]
  - heal: all
  - expect: {healthy-members: 3, within: 60s}
  - expect: {faultless: true, within: 30s}

  - certificate: {secret: *secret, names: ["*.etcd.$(namespace).svc"]}
  - expect: *served
  - run: [sh, save-diagnosis, short-wildcard]
  - run: [sh, capture, short-wildcard]
  - certificate: {secret: *secret, names: ["*.etcd.$(namespace).svc.$(domain)"]}
  - expect: *served
  - run: [sh, save-diagnosis, long-wildcard]
  - certificate: {secret: *secret, names: *names, usages: [server]}
  - expect: *served
  - run: [sh, save-diagnosis, server-only, --target, statefulset]
  - certificate: {secret: *secret, names: *names, lifetime: 10m}
  - expect: *served
  - run: [sh, save-diagnosis, expiring]
  - certificate: {secret: *secret, names: *names, lifetime: 0s}
  - expect: *served
  - run: [sh, save-diagnosis, expired, --target, statefulset]
  - certificate: {secret: {<<: *secret, ca: unused.crt}, names: *names, issuer: other}
  - expect: *served
  - run: [sh, save-diagnosis, other-ca, --target, statefulset]
