name: founding/kubeadm/local-etcd
description: If its config says `localEtcd` instead of `local`, kubeadm ignores the etcd settings with a warning. Three hosts become three one-member clusters.
source: https://github.com/kubernetes/kubeadm/issues/1045
tags: [founding, incident]
lab: containers
etcd: {tls: mutual, urls: addresses}
values: {key: local}
cases:
  - name: localEtcd
    set: {key: localEtcd, etcd.ready-within: 6s}
    must-fail: {check: set-up, cause: kubeadm-config-ignored, says: 3 members in 3 separate clusters, also: [cluster-id]}
  - name: local
before:
  - exec:
      on: all
      image: node
      files:
        kubeadm.yaml: |
          apiVersion: kubeadm.k8s.io/v1beta4
          kind: InitConfiguration
          nodeRegistration: {name: $(member.name)}
          localAPIEndpoint: {advertiseAddress: $(member.address)}
          ---
          apiVersion: kubeadm.k8s.io/v1beta4
          kind: ClusterConfiguration
          kubernetesVersion: v1.33.4
          certificatesDir: /lab/pki
          etcd: {$(key): {extraArgs: [{name: initial-cluster, value: "$(peers)"}]}}
      command:
        - sh
        - -ec
        - |
          mkdir -p pki/etcd; cp ca.crt ca.key pki/etcd
          for phase in "certs etcd-server" "certs etcd-peer" "etcd local"; do kubeadm init phase $phase --config kubeadm.yaml; done
          cp /etc/kubernetes/manifests/etcd.yaml .
  - configure: {members: all, static-pod: etcd.yaml}
steps:
  - kill: leader
  - expect: {quorum: true, healthy-members: 2, same-data: true, within: 8s}
