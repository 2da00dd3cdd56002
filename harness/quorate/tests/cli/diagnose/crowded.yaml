name: crowded
lab: kind
kind: {config: kind.yaml}
parameters:
  defects: [bare-pods, no-anti-affinity]
  pod-policy: {nodeSelector: {node-role.kubernetes.io/control-plane: ""}}
workload: none
steps:
  - expect: {pod: {state: Ready, count: 3}, within: 30s}
  - run: [sh, save-diagnosis, crowded]
  - run: [sh, capture, crowded]
  # Without TLS, no member needs the reverse zone, so its absence is only a note.
  - corefile: {remove: " in-addr.arpa"}
  - corefile: {remove: "reload 2s 1s"}
  # Kubernetes records when a ConfigMap changed in whole seconds, so the next change must fall in a later second.
  - wait: 1s
  - patch: {kind: ConfigMap, name: coredns, namespace: kube-system, merge: {data: {Corefile: ".:53 {\n  kubernetes cluster.local\n}"}}}
  - run: [sh, save-diagnosis, not-loaded]
