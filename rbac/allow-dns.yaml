# What `--allow-dns` needs, beside run.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: quorate-allow-dns, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [coredns], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [coredns], verbs: [get, patch]}
  # To have CoreDNS's pods read a new Corefile at once, or start again.
  - {apiGroups: [""], resources: [pods], verbs: [patch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: quorate-allow-dns, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: quorate-allow-dns}
subjects: [{kind: Group, name: quorate-run}]
