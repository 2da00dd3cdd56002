# One control plane, and a worker for each of three members. Each worker is a zone, for rules that spread over zones.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
  - {role: worker, labels: {topology.kubernetes.io/zone: zone-a}}
  - {role: worker, labels: {topology.kubernetes.io/zone: zone-b}}
  - {role: worker, labels: {topology.kubernetes.io/zone: zone-c}}
