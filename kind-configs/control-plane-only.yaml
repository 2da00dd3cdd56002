# A cluster before any worker has joined: nothing schedules without a toleration.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
    kubeadmConfigPatches:
      # kind takes the first taint off a lone node, and fails if it is not there. The second one stays.
      - |
        kind: InitConfiguration
        nodeRegistration:
          taints:
            - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
            - {key: node-role.kubernetes.io/master, effect: NoSchedule}
