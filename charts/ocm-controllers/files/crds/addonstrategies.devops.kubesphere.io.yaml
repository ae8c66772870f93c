# Generated from Rust types by `UPDATE_CRDS=1 cargo test`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addonstrategies.devops.kubesphere.io
spec:
  group: devops.kubesphere.io
  names:
    kind: AddonStrategy
    listKind: AddonStrategyList
    plural: addonstrategies
    singular: addonstrategy
  scope: Cluster
  versions:
  - name: v1alpha3
    schema:
      openAPIV3Schema:
        description: How Addons become an operator's resource.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              available:
                description: Whether the operator's CRD is established. Written by the controller.
                type: boolean
              helmRepo:
                description: Not used.
                type: string
              operator:
                description: Not used.
                properties:
                  apiVersion:
                    type: string
                  fieldPath:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resourceVersion:
                    type: string
                  uid:
                    type: string
                type: object
              parameters:
                additionalProperties:
                  type: string
                description: Defaults for the parameters of Addons.
                type: object
              simpleOperator:
                description: The operator's apiVersion and kind. Written by the controller.
                properties:
                  apiVersion:
                    type: string
                  fieldPath:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resourceVersion:
                    type: string
                  uid:
                    type: string
                type: object
              template:
                description: A Go template that gives one object in YAML.
                type: string
              type:
                description: Only simple-operator is supported.
                type: string
              yaml:
                description: Not used.
                type: string
            type: object
        type: object
    served: true
    storage: true
