name: reference
description: Quorate's reference operator, which serves the coreos operator's EtcdCluster safely.
parameters:
  image: $(image.operator)
  # The EtcdCluster's name, which its Services and secrets start with.
  cluster: etcd
  # The EtcdCluster's `spec.pod`, such as {antiAffinity: false}.
  pod-policy: {}
  # Mistakes for the operator to make, such as [no-anti-affinity].
  defects: []
  # Those of the operator's own pod.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    - {key: node-role.kubernetes.io/master, operator: Exists}
    # By default it would stay on a dead node for five minutes, and so not replace the member that died with it.
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
  install-within: 2m
  # The namespace of the service account that the operator's role is bound to.
  bound-namespace: $(namespace)
  # Another release is the same program under another name, for which it makes every member's pod anew.
  release: current
tls:
  none:
    tls-block: null
  mutual:
    tls-block:
      static:
        member: {peerSecret: $(cluster)-peer-tls, serverSecret: $(cluster)-server-tls}
        operatorSecret: $(cluster)-client-tls
install:
  - apply: reference/crd.yaml
  - apply: reference/operator.yaml
  - wait: {kind: Deployment, name: etcd-operator, condition: Available, within: $(install-within)}
create:
  - apply:
      apiVersion: etcd.database.coreos.com/v1beta2
      kind: EtcdCluster
      metadata: {name: $(cluster)}
      spec:
        size: $(members)
        repository: $(etcd.repository)
        version: $(etcd.version)
        TLS: $(tls-block)
        pod: $(pod-policy)
scale:
  - patch: {kind: EtcdCluster, name: $(cluster), merge: {spec: {size: $(members)}}}
upgrade:
  from: 3.4.23
  to: 3.5.16
  steps:
    - patch: {kind: EtcdCluster, name: $(cluster), merge: {spec: {version: $(etcd.version)}}}
previous: {release: previous}
delete:
  - delete: {kind: EtcdCluster, metadata: {name: $(cluster)}}
operator: etcd-operator
members:
  labels: {app: etcd, etcd_cluster: $(cluster)}
  service: $(cluster)
client: &client {secret: $(cluster)-client-tls, ca: etcd-client-ca.crt, certificate: etcd-client.crt, key: etcd-client.key}
certificates:
  generated: true
  secrets:
    - secret: $(cluster)-peer-tls
      ca: peer-ca.crt
      certificate: peer.crt
      key: peer.key
      names: ["*.$(cluster).$(namespace).svc", "*.$(cluster).$(namespace).svc.$(domain)"]
    - secret: $(cluster)-server-tls
      ca: server-ca.crt
      certificate: server.crt
      key: server.key
      names: ["*.$(cluster).$(namespace).svc", "$(cluster)-client.$(namespace).svc", localhost]
    - *client
status:
  kind: EtcdCluster.etcd.database.coreos.com
  name: $(cluster)
  available: .status.conditions[?(@.type=="Available")].status
  size: .status.size
  ready: .status.members.ready
  unready: .status.members.unready
  version: .status.currentVersion
  cluster-id: .status.clusterID
claims:
  - tls
  - lifecycle/control-plane-nodes
  - lifecycle/etcd-upgrade
  - lifecycle/interrupted-change
  - lifecycle/release-upgrade
  - lifecycle/scale
  - lifecycle/wiped-volume
