name: crowded
lab: kind
kind: {config: kind.yaml}
parameters:
  defects: [bare-pods, no-anti-affinity]
  pod-policy: {nodeSelector: {node-role.kubernetes.io/control-plane: ""}}
workload: none
steps:
  - expect: {pod: {state: Ready, count: 3}, within: 30s}
  - run: [sh, look, crowded]
  - run: [sh, capture, crowded]
  # Without TLS, nothing needs the zone.
  - corefile: {remove: " in-addr.arpa"}
  - corefile: {remove: "reload 2s 1s"}
  # Kubernetes keeps the time of a change in whole seconds.
  - wait: 1s
  - patch: {kind: ConfigMap, name: coredns, namespace: kube-system, merge: {data: {Corefile: ".:53 {\n  kubernetes cluster.local\n}"}}}
  - run: [sh, look, not-loaded]
