# What `quorate diagnose` and `quorate init --from-cluster` need, for the group `quorate-diagnose`. Then, for each
# namespace that has etcd:
#
#   kubectl create rolebinding quorate-diagnose --clusterrole quorate-diagnose --group quorate-diagnose -n NAMESPACE
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: quorate-diagnose}
rules:
  - {apiGroups: [""], resources: [pods, services, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  # A WebSocket is a `get`, for which newer releases of Kubernetes ask for `create` too.
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  # For the CAs and a client's certificate. `resourceNames` can hold it to those that the members mount.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
# Only for `--relay`. Bind it in the same way.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: quorate-relay}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: quorate-diagnose-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: quorate-diagnose-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quorate-diagnose-nodes}
subjects: [{kind: Group, name: quorate-diagnose}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: quorate-diagnose-dns, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [coredns], verbs: [get]}
  - {apiGroups: [""], resources: [services], resourceNames: [kube-dns], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # To ask CoreDNS. It opens every pod of kube-system, so leave it out if you always use `--relay`.
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: quorate-diagnose-dns, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: quorate-diagnose-dns}
subjects: [{kind: Group, name: quorate-diagnose}]
