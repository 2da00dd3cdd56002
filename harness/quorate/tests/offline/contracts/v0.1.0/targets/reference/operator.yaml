apiVersion: v1
kind: ServiceAccount
metadata: {name: etcd-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: etcd-operator}
rules:
  - {apiGroups: [etcd.database.coreos.com], resources: [etcdclusters], verbs: [get, list, watch]}
  - {apiGroups: [etcd.database.coreos.com], resources: [etcdclusters/status], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, create, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: etcd-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: etcd-operator}
subjects: [{kind: ServiceAccount, name: etcd-operator, namespace: "$(bound-namespace)"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: etcd-operator}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: etcd-operator}}
  template:
    metadata: {labels: {app: etcd-operator}}
    spec:
      serviceAccountName: etcd-operator
      terminationGracePeriodSeconds: 5
      tolerations: $(tolerations)
      containers:
        - name: operator
          image: $(image)
          command: [/quorate-operator]
          args: $(defects)
          env:
            - {name: OPERATOR_IMAGE, value: "$(image)"}
            - {name: CLUSTER_DOMAIN, value: "$(domain)"}
            - {name: RELEASE, value: "$(release)"}
          securityContext:
            runAsUser: 65532
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
