kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
    extraMounts: [{hostPath: "{policy}", containerPath: /etc/kubernetes/pki/audit.yaml, readOnly: true}]
  - role: worker
  - role: worker
  - role: worker
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    apiServer: {extraArgs: {audit-policy-file: /etc/kubernetes/pki/audit.yaml, audit-log-path: "-"}}
