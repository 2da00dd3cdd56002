# What `--allow-drains` needs, beside run.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: quorate-allow-drains}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: quorate-allow-drains}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quorate-allow-drains}
subjects: [{kind: Group, name: quorate-run}]
