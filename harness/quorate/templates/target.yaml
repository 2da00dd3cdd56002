# `quorate validate FILE` checks this file, and `quorate qualify --target FILE` qualifies the target.
# The next line enables completion in editors. After an upgrade, run `quorate schema target > target.schema.json`.
# yaml-language-server: $schema=target.schema.json
name: {name}
description: Describe the operator or chart here.

# How the operator is installed. Steps are apply, kustomize, helm, patch, delete, wait and run.
# Paths are relative to this file.
# The pods use your local Docker images. An image that is not there is pulled.
install:
  - apply: {apiVersion: v1, kind: ServiceAccount, metadata: {name: etcd-operator}}
  # - kustomize: config/default
  # - helm: {chart: charts/operator, release: etcd-operator, values: {}}
  # - wait: {kind: Deployment, name: etcd-operator, condition: Available}
# The name of the operator's Deployment.
operator: etcd-operator

# How an etcd cluster is created, in the namespace $(namespace).
create:
  - apply:
      apiVersion: example.com/v1
      kind: EtcdCluster
      metadata: {name: etcd}
      spec: {size: $(members), image: $(image.etcd)}
delete:
  - delete: {kind: EtcdCluster, metadata: {name: etcd}}

# The members' pods, and the headless Service that gives them DNS names.
members: {labels: {app: etcd}, service: etcd}

# The fields of the custom resource's status that Quorate compares with the real state of etcd.
status:
  kind: EtcdCluster
  name: etcd
  available: .status.conditions[?(@.type=="Available")].status
  # ready-count: .status.readyReplicas

# The requirements of `core` always run. List the other profiles or requirements that the target supports.
claims: []
# claims: [tls/mutual, tls/strangers, lifecycle/scale]
# tls: {mutual: {}}
# client: {secret: etcd-client, ca: ca.crt, certificate: tls.crt, key: tls.key}
# scale:
#   - patch: {kind: EtcdCluster, name: etcd, merge: {spec: {size: $(members)}}}

# requirements:
#   core/bootstrap: {deadline: 3m}
#   core/spread: {known-failure: {link: "https://example.com/issues/1", why: It sets no anti-affinity.}}
