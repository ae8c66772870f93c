{{- if and .Values.statusAddon.enabled .Values.statusAddon.addon.create }}
{{- $addon := .Values.statusAddon.addon }}
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ClusterManagementAddOn
metadata:
  name: addon-status
  labels:
    {{- include "ocm.labels" . | nindent 4 }}
  annotations:
    addon.open-cluster-management.io/lifecycle: addon-manager
    {{- include "ocm.kept" . | nindent 4 }}
spec:
  addOnMeta:
    displayName: addon-status
    description: Reports the full status of applied resources to KubeStellar
  supportedConfigs:
    - group: addon.open-cluster-management.io
      resource: addondeploymentconfigs
      {{- with $addon.deploymentConfig }}
      defaultConfig:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  installStrategy:
    type: Placements
    placements:
      - name: {{ toJson $addon.placementName }}
        namespace: {{ toJson $addon.namespace }}
        rolloutStrategy:
          {{- toYaml $addon.rolloutStrategy | nindent 10 }}
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: {{ toJson $addon.placementName }}
  namespace: {{ toJson $addon.namespace }}
  labels:
    {{- include "ocm.labels" . | nindent 4 }}
  annotations:
    {{- include "ocm.kept" . | nindent 4 }}
spec:
  clusterSets: [{{ toJson $addon.clusterSet }}]
  {{- range $field := list "predicates" "tolerations" }}
  {{- with index $addon $field }}
  {{ $field }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
---
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata:
  name: {{ toJson $addon.clusterSet }}
  namespace: {{ toJson $addon.namespace }}
  labels:
    {{- include "ocm.labels" . | nindent 4 }}
  annotations:
    {{- include "ocm.kept" . | nindent 4 }}
spec:
  clusterSet: {{ toJson $addon.clusterSet }}
{{- end }}
