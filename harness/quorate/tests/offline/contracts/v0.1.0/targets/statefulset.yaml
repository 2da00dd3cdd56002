name: statefulset
description: A plain StatefulSet of three members, with volumes, anti-affinity and a disruption budget, and no operator.
parameters:
  # Before etcd 3.5 it is etcdctl.
  restorer: etcdutl
tls:
  none:
    scheme: http
    initial-cluster: "etcd-0=http://etcd-0.etcd.$(namespace).svc:2380,etcd-1=http://etcd-1.etcd.$(namespace).svc:2380,etcd-2=http://etcd-2.etcd.$(namespace).svc:2380"
    tls-flags: []
    client-flags: []
  mutual:
    scheme: https
    initial-cluster: "etcd-0=https://etcd-0.etcd.$(namespace).svc:2380,etcd-1=https://etcd-1.etcd.$(namespace).svc:2380,etcd-2=https://etcd-2.etcd.$(namespace).svc:2380"
    tls-flags:
      - --cert-file=/tls/member/tls.crt
      - --key-file=/tls/member/tls.key
      - --trusted-ca-file=/tls/member/ca.crt
      - --client-cert-auth
      - --peer-cert-file=/tls/member/tls.crt
      - --peer-key-file=/tls/member/tls.key
      - --peer-trusted-ca-file=/tls/member/ca.crt
      - --peer-client-cert-auth
    client-flags: [--cacert=/tls/client/ca.crt, --cert=/tls/client/tls.crt, --key=/tls/client/tls.key]
create:
  - apply: statefulset/etcd.yaml
upgrade:
  from: 3.4.23
  to: 3.5.16
  steps: [apply: statefulset/etcd.yaml]
backup:
  - apply: statefulset/backup.yaml
  - wait: {kind: Pod, name: backup, condition: Ready}
restore:
  - patch: {kind: StatefulSet, name: etcd, merge: {spec: {replicas: 0}}}
  - run: [kubectl, wait, --namespace=$(namespace), --for=delete, pod, --selector=app=etcd, --timeout=2m]
  - patch:
      kind: StatefulSet
      name: etcd
      merge:
        spec:
          replicas: $(members)
          template:
            spec:
              # etcd's image has no shell, so it cannot tell a restore from a later restart. The last container does.
              initContainers:
                - name: fetch
                  image: $(image.tools)
                  command: [sh, -ec, "rm -rf /var/etcd/restored; wget -O /var/etcd/snapshot.db http://backup/snapshot.db"]
                  volumeMounts: &data [{name: data, mountPath: /var/etcd}]
                - name: restore
                  image: $(image.etcd)
                  command:
                    - $(restorer)
                    - snapshot
                    - restore
                    - /var/etcd/snapshot.db
                    - --data-dir=/var/etcd/restored
                    - --name=$(POD)
                    - --initial-advertise-peer-urls=$(scheme)://$(POD).etcd.$(namespace).svc:2380
                    - --initial-cluster=$(initial-cluster)
                  env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
                  volumeMounts: *data
                - name: swap
                  image: $(image.tools)
                  command: [sh, -ec, "cd /var/etcd; [ -e swapped ] || { rm -rf data; mv restored data; touch swapped; }"]
                  volumeMounts: *data
delete:
  - delete: statefulset/etcd.yaml
members:
  labels: {app: etcd}
  service: etcd
  count: 3
client: &client {secret: etcd-client, ca: ca.crt, certificate: tls.crt, key: tls.key}
certificates:
  secrets:
    - secret: etcd-member
      ca: ca.crt
      certificate: tls.crt
      key: tls.key
      names: ["*.etcd.$(namespace).svc", "*.etcd.$(namespace).svc.$(domain)"]
    - *client
  reload:
    - run: [kubectl, rollout, restart, --namespace=$(namespace), statefulset/etcd]
status: {kind: StatefulSet, name: etcd, ready-count: .status.readyReplicas}
claims: [tls, lifecycle/backup-restore, lifecycle/etcd-upgrade]
