{{/*
What each controller may do. A rule whose `resourceNames` is empty covers every name, so a rule
made from a list in the values is left out when that list is empty.
*/}}

{{/* Rules that hold in one namespace each. Takes (list $ $controller). */}}
{{- define "ocm.rules.namespaced" -}}
{{- $root := first . -}}
{{- $controller := last . -}}
- namespace: {{ toJson $root.Release.Namespace }}
  apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- namespace: {{ toJson $root.Release.Namespace }}
  apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $controller.name }}]
  verbs: [get, patch]
{{- if has $controller.key (list "addonLifecycle" "templateAddon") }}
- namespace: {{ toJson $root.Values.ocmNamespace }}
  apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [manager-lock]
  verbs: [list, watch]
{{- end }}
{{- range $controller.bindableRoles }}
{{- if kindIs "map" . }}
- namespace: {{ toJson .namespace }}
  apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  resourceNames: [{{ toJson .name }}]
  verbs: [bind]
{{- end }}
{{- end }}
{{- range $controller.signingCAs }}
- namespace: {{ .namespace | default $root.Values.ocmNamespace | toJson }}
  apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ toJson .name }}]
  verbs: [get]
{{- end }}
{{- end -}}

{{/* The rest hold in the whole cluster, and take the controller. */}}
{{- define "ocm.rules.events" -}}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end -}}

{{- define "ocm.rules.clusterrole" -}}
{{ include "ocm.rules.events" . }}
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters]
  verbs: [list, watch]
# `escalate` spares it from holding what the agents may do.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames:
    - open-cluster-management:managedcluster:registration
    - open-cluster-management:managedcluster:work
  verbs: [list, watch, create, patch, delete, escalate]
{{- end -}}

{{- define "ocm.rules.clusterset" -}}
{{ include "ocm.rules.events" . }}
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters]
  verbs: [list, watch, patch]
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclustersets]
  verbs: [list, watch, create]
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclustersets]
  resourceNames: [default, global]
  verbs: [patch]
# OCM's webhook asks this of whoever sets a cluster's set label.
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclustersets/join]
  resourceNames: [default]
  verbs: [create]
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclustersetbindings]
  verbs: [list, watch]
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclustersets/status, managedclustersetbindings/status]
  verbs: [patch]
{{- end -}}

{{- define "ocm.rules.addonLifecycle" -}}
{{ include "ocm.rules.events" . }}
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters, placementdecisions]
  verbs: [list, watch]
- apiGroups: [cluster.open-cluster-management.io]
  resources: [placements]
  verbs: [get, list, watch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [addontemplates, addondeploymentconfigs]
  verbs: [list, watch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [clustermanagementaddons]
  verbs: [get, list, watch, patch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [managedclusteraddons]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [addon.open-cluster-management.io]
  resources: [clustermanagementaddons/status, managedclusteraddons/status]
  verbs: [patch]
# Some hubs ask this of whoever sets an owner reference that blocks deletion.
- apiGroups: [addon.open-cluster-management.io]
  resources: [clustermanagementaddons/finalizers]
  verbs: [update]
- apiGroups: [work.open-cluster-management.io]
  resources: [manifestworks]
  verbs: [list, watch]
{{- $verbs := eq .tokenAgents true | ternary "[list, watch, create, patch, delete]" "[list, watch]" }}
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: {{ $verbs }}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: {{ $verbs }}
{{- if .tokenAgents }}
# It must hold this in order to grant it to clusters.
- apiGroups: [""]
  resources: [serviceaccounts/token]
  verbs: [create, subscribe]
{{- end }}
{{- end -}}

{{/* What delivering any agent takes. */}}
{{- define "ocm.rules.delivery" -}}
{{ include "ocm.rules.events" . }}
- apiGroups: [cluster.open-cluster-management.io]
  resources: [managedclusters, placementdecisions]
  verbs: [list, watch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [addondeploymentconfigs]
  verbs: [list, watch]
- apiGroups: [work.open-cluster-management.io]
  resources: [manifestworks]
  verbs: [get, list, watch, create, patch, delete]
# OCM's webhook asks this where its gate NilExecutorValidating is on.
- apiGroups: [work.open-cluster-management.io]
  resources: [manifestworks]
  resourceNames: ["system:serviceaccount::klusterlet-work-sa"]
  verbs: [execute-as]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [list, watch, delete]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests/approval]
  verbs: [patch]
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  resourceNames: [kubernetes.io/kube-apiserver-client]
  verbs: [approve]
{{- end -}}

{{- define "ocm.rules.templateAddon" -}}
{{ include "ocm.rules.delivery" . }}
- apiGroups: [addon.open-cluster-management.io]
  resources: [clustermanagementaddons, addontemplates]
  verbs: [list, watch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [managedclusteraddons]
  verbs: [list, watch, patch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [managedclusteraddons/status]
  verbs: [patch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [managedclusteraddons/finalizers]
  verbs: [update]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [get, list, watch, create, patch, delete]
{{- range .bindableRoles }}
{{- if kindIs "string" . }}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [{{ toJson . }}]
  verbs: [bind]
{{- end }}
{{- end }}
{{- with .signers }}
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  resourceNames: {{ toJson . }}
  verbs: [approve, sign]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests/status]
  verbs: [patch]
{{- end }}
{{- end -}}

{{- define "ocm.rules.statusAddon" -}}
{{ include "ocm.rules.delivery" . }}
- apiGroups: [addon.open-cluster-management.io]
  resources: [clustermanagementaddons]
  resourceNames: [addon-status]
  verbs: [list, watch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [clustermanagementaddons/status, managedclusteraddons/status]
  resourceNames: [addon-status]
  verbs: [patch]
- apiGroups: [addon.open-cluster-management.io]
  resources: [managedclusteraddons/finalizers]
  resourceNames: [addon-status]
  verbs: [update]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  resourceNames: ["open-cluster-management:addon-status:agent"]
  verbs: [get, list, watch, patch, delete]
# It must hold the rest in order to grant it to the agents.
- apiGroups: [addon.open-cluster-management.io]
  resources: [managedclusteraddons]
  verbs: [get, list, watch]
- apiGroups: [control.kubestellar.io]
  resources: [workstatuses]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [control.kubestellar.io]
  resources: [workstatuses/status]
  verbs: [update, patch]
{{- end -}}

{{- define "ocm.rules.addonStrategy" -}}
{{ include "ocm.rules.events" . }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [devops.kubesphere.io]
  resources: [addonstrategies]
  verbs: [list, watch, create, patch]
- apiGroups: [devops.kubesphere.io]
  resources: [addons]
  verbs: [list, watch, patch]
{{- range .instanceResources }}
- apiGroups: [{{ toJson .group }}]
  resources: [{{ toJson .resource }}]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- end -}}
