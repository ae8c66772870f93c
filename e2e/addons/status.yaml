# KubeStellar's status add-on, whose manifests are built into ocm-status-addon.
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ClusterManagementAddOn
metadata:
  name: addon-status
spec:
  addOnMeta:
    displayName: KubeStellar status
  supportedConfigs:
    - group: addon.open-cluster-management.io
      resource: addondeploymentconfigs
  installStrategy:
    type: Placements
    placements:
      - name: global
        namespace: open-cluster-management
