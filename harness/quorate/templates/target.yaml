# `quorate validate FILE` checks this file, and `quorate qualify --target FILE` judges what it describes.
# The next line gives an editor completion. After an upgrade, run `quorate schema target > target.schema.json`.
# yaml-language-server: $schema=target.schema.json
name: {name}
description: What this is.

# How the operator is installed. Steps are apply, kustomize, helm, patch, delete, wait and run. Paths start at this file.
# The images that pods name come from your Docker, or are pulled.
install:
  - apply: {apiVersion: v1, kind: ServiceAccount, metadata: {name: etcd-operator}}
  # - kustomize: config/default
  # - helm: {chart: charts/operator, release: etcd-operator, values: {}}
  # - wait: {kind: Deployment, name: etcd-operator, condition: Available}
# Its Deployment.
operator: etcd-operator

# How a cluster is asked for, in the namespace $(namespace).
create:
  - apply:
      apiVersion: example.com/v1
      kind: EtcdCluster
      metadata: {name: etcd}
      spec: {size: $(members), image: $(image.etcd)}
delete:
  - delete: {kind: EtcdCluster, metadata: {name: etcd}}

# The members' pods, and the headless Service that names them.
members: {labels: {app: etcd}, service: etcd}

# Each claim that its status makes.
status:
  kind: EtcdCluster
  name: etcd
  available: .status.conditions[?(@.type=="Available")].status
  # ready-count: .status.readyReplicas

# Beyond `core`, only what it claims is run.
claims: []
# claims: [tls/mutual, tls/strangers, lifecycle/scale]
# tls: {mutual: {}}
# client: {secret: etcd-client, ca: ca.crt, certificate: tls.crt, key: tls.key}
# scale:
#   - patch: {kind: EtcdCluster, name: etcd, merge: {spec: {size: $(members)}}}

# requirements:
#   core/bootstrap: {deadline: 3m}
#   core/spread: {known-failure: {link: "https://example.com/issues/1", why: It sets no anti-affinity.}}
