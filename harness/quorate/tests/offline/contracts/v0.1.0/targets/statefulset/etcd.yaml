apiVersion: v1
kind: Service
metadata: {name: etcd}
spec:
  clusterIP: None
  # A member is not ready until it has found its peers.
  publishNotReadyAddresses: true
  selector: {app: etcd}
  ports: [{name: client, port: 2379}, {name: peer, port: 2380}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: etcd}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: etcd}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd}
spec:
  replicas: $(members)
  serviceName: etcd
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: etcd}}
  template:
    metadata: {labels: {app: etcd}}
    spec:
      # Variables such as ETCD_PORT would be taken for etcd's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: etcd}}}
      containers:
        - name: etcd
          image: $(image.etcd)
          command:
            - /usr/local/bin/etcd
            - --name=$(POD)
            - --data-dir=/var/etcd/data
            - --listen-client-urls=$(scheme)://0.0.0.0:2379
            - --listen-peer-urls=$(scheme)://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=$(scheme)://$(POD).etcd.$(namespace).svc:2379
            - --initial-advertise-peer-urls=$(scheme)://$(POD).etcd.$(namespace).svc:2380
            - --initial-cluster=$(initial-cluster)
          args: $(tls-flags)
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          # /health needs a quorum, so the disruption budget counts only members that serve.
          readinessProbe: {httpGet: {path: /health, port: 2381}, periodSeconds: 1, failureThreshold: 2}
          volumeMounts: [{name: data, mountPath: /var/etcd}, {name: tls, mountPath: /tls/member}]
      volumes: [{name: tls, secret: {secretName: etcd-member, optional: true}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
