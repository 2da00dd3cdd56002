# One node that runs everything. For more than one member of the reference operator, the scenario also needs
# `parameters: {pod-policy: {antiAffinity: false}}`.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
