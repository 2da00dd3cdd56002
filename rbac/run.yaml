# What `run`, `qualify` and `clean` need in a cluster of your own, for the group `quorate-run`. With these namespaces
# in place, a run empties them and needs no right to make any.
apiVersion: v1
kind: Namespace
metadata:
  name: quorate-lab
  labels: {quorate.test/lab: standing, pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: quorate-run
  labels: {quorate.test/lab: standing, pod-security.kubernetes.io/enforce: baseline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: quorate, namespace: quorate-lab}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete, deletecollection]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: quorate, namespace: quorate-lab}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: quorate}
subjects: [{kind: Group, name: quorate-run}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: quorate, namespace: quorate-run}
rules:
  # A target may install anything here.
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: quorate, namespace: quorate-run}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: quorate}
subjects: [{kind: Group, name: quorate-run}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: quorate-run, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [coredns, kubeadm-config], verbs: [get]}
  - {apiGroups: [""], resources: [services], resourceNames: [kube-dns], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: quorate-run, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: quorate-run}
subjects: [{kind: Group, name: quorate-run}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: quorate-run}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [quorate-lab, quorate-run], verbs: [get]}
  # The reference operator's. `--dry-run` lists what another target creates.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [etcdclusters.etcd.database.coreos.com]
    verbs: [get, create, patch, delete]
  # To see that nobody else uses the definition, before it is deleted.
  - {apiGroups: [etcd.database.coreos.com], resources: [etcdclusters], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: quorate-run}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quorate-run}
subjects: [{kind: Group, name: quorate-run}]
