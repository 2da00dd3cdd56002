# Saves one snapshot, and then serves it in place of an object store.
apiVersion: v1
kind: Service
metadata: {name: backup}
spec: {selector: {app: backup}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Pod
metadata: {name: backup, labels: {app: backup}}
spec:
  enableServiceLinks: false
  terminationGracePeriodSeconds: 1
  initContainers:
    - name: save
      image: $(image.etcd)
      command: [etcdctl, snapshot, save, /backup/snapshot.db, "--endpoints=$(scheme)://etcd-0.etcd.$(namespace).svc:2379"]
      args: $(client-flags)
      volumeMounts: [{name: backup, mountPath: /backup}, {name: tls, mountPath: /tls/client}]
  containers:
    - name: serve
      image: $(image.tools)
      command: [httpd, -f, -h, /backup]
      volumeMounts: [{name: backup, mountPath: /backup}]
  volumes: [{name: backup, emptyDir: {}}, {name: tls, secret: {secretName: etcd-client, optional: true}}]
