# Generated from Rust types by `UPDATE_CRDS=1 cargo test`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addons.devops.kubesphere.io
spec:
  group: devops.kubesphere.io
  names:
    kind: Addon
    listKind: AddonList
    plural: addons
    singular: addon
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    name: v1alpha3
    schema:
      openAPIV3Schema:
        description: A product to install, in the way that an AddonStrategy describes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              externalAddress:
                description: The template's .Spec.ExternalAddress.
                type: string
              parameters:
                additionalProperties:
                  type: string
                description: The template's .Spec.Parameters, over those of the strategy.
                type: object
              strategy:
                properties:
                  name:
                    description: The name of an AddonStrategy.
                    type: string
                type: object
              version:
                description: The template's .Spec.Version.
                type: string
            type: object
          status:
            properties:
              phase:
                description: The template's .Status.Phase. The controller does not write it.
                type: string
            type: object
        type: object
    served: true
    storage: true
