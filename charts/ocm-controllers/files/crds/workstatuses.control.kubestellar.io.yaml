# Generated from Rust types by `UPDATE_CRDS=1 cargo test`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workstatuses.control.kubestellar.io
spec:
  group: control.kubestellar.io
  names:
    kind: WorkStatus
    listKind: WorkStatusList
    plural: workstatuses
    shortNames:
    - ws
    - wss
    singular: workstatus
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The whole status of one object that a ManifestWork put on a managed cluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              sourceRef:
                description: The object on the managed cluster.
                properties:
                  group:
                    description: Empty for the core API.
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    description: Empty for a cluster-scoped object.
                    type: string
                  resource:
                    type: string
                  version:
                    type: string
                required:
                - group
                - namespace
                type: object
            type: object
          status:
            description: The object's own status.
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
          statusDetails:
            description: How far the object's desired state has come.
            properties:
              lastCurrencyUpdateTime:
                description: When either of the other two changed.
                format: date-time
                type: string
              lastGeneration:
                description: The newest generation that reached the cluster, or 0.
                format: int64
                type: integer
              lastGenerationIsApplied:
                description: Whether the cluster applied that generation.
                type: boolean
            required:
            - lastGeneration
            - lastGenerationIsApplied
            - lastCurrencyUpdateTime
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
