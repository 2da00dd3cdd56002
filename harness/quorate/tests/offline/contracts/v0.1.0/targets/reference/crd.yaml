apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: etcdclusters.etcd.database.coreos.com}
spec:
  group: etcd.database.coreos.com
  scope: Namespaced
  names: {kind: EtcdCluster, plural: etcdclusters, singular: etcdcluster, shortNames: [etcd]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Size, type: integer, jsonPath: .spec.size}
        - {name: Voters, type: integer, jsonPath: .status.size}
        - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'}
        - {name: Version, type: string, jsonPath: .status.currentVersion}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status: &any {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [size]
              properties:
                size: {type: integer, minimum: 1, maximum: 7}
                repository: {type: string, default: gcr.io/etcd-development/etcd}
                version: {type: string, default: 3.5.16}
                paused: {type: boolean}
                TLS:
                  type: object
                  nullable: true
                  properties:
                    static:
                      type: object
                      properties:
                        operatorSecret: {type: string}
                        member:
                          type: object
                          properties: {peerSecret: {type: string}, serverSecret: {type: string}}
                pod:
                  type: object
                  properties:
                    labels: &strings {type: object, additionalProperties: {type: string}}
                    annotations: *strings
                    nodeSelector: *strings
                    affinity: *any
                    antiAffinity: {type: boolean}
                    tolerations: {type: array, items: *any}
                    resources: *any
                    etcdEnv: {type: array, items: *any}
                    persistentVolumeClaimSpec: *any
