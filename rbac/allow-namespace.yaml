# What `--allow-namespace etcd-operator-system` needs, beside run.yaml. Replace that name, everywhere, with the
# namespace of your target's operator. A run deletes whatever is new in the namespace, so nobody else should use it.
apiVersion: v1
kind: Namespace
metadata:
  name: etcd-operator-system
  labels: {quorate.test/lab: standing, pod-security.kubernetes.io/enforce: baseline}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: quorate, namespace: etcd-operator-system}
rules:
  # A target may install anything here.
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: quorate, namespace: etcd-operator-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: quorate}
subjects: [{kind: Group, name: quorate-run}]
