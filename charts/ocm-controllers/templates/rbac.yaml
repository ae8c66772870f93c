{{- range $c := include "ocm.controllers" . | fromJsonArray }}
{{- $this := list $ $c }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ocm.controller.metadata" $this | nindent 2 }}
automountServiceAccountToken: false

{{- /* The rules of each role, by namespace. "" is the whole cluster. */}}
{{- $roles := dict "" (include (print "ocm.rules." $c.key) $c | fromYamlArray) }}
{{- range include "ocm.rules.namespaced" $this | fromYamlArray }}
  {{- $_ := set $roles .namespace (omit . "namespace" | append (get $roles .namespace | default list)) }}
{{- end }}

{{- range $namespace, $rules := $roles }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $c.name "labels" (include "ocm.controller.labels" $this | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $c.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $c.name }}
    namespace: {{ toJson $.Release.Namespace }}
{{- end }}
{{- end }}
