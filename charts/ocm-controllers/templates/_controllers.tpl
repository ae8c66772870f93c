{{/*
The enabled controllers, as a JSON list. Each has its own values over the defaults, its `key` in
the values and the `name` of its binary.

Names hold no release name. Two releases of one controller would both write, so Helm must see
them collide.
*/}}
{{- define "ocm.controllers" -}}
{{- $enabled := list -}}
{{- range $key := list "clusterrole" "clusterset" "addonLifecycle" "templateAddon" "statusAddon" "addonStrategy" -}}
  {{- $controller := deepCopy $.Values.defaults -}}
  {{- /* Not `merge`, which would drop a 0, a false or an empty list. */ -}}
  {{- range $field, $value := index $.Values $key -}}
    {{- $_ := set $controller $field $value -}}
  {{- end -}}
  {{- $_ := set $controller "key" $key -}}
  {{- $_ := set $controller "name" (print "ocm-" (kebabcase $key)) -}}
  {{- if $controller.enabled -}}
    {{- $enabled = append $enabled $controller -}}
  {{- end -}}
{{- end -}}
{{- toJson $enabled -}}
{{- end -}}

{{/* What selects the pods of the release. Nothing here may change between versions. */}}
{{- define "ocm.selector" -}}
app.kubernetes.io/part-of: ocm-controllers
app.kubernetes.io/instance: {{ toJson .Release.Name }}
{{- end -}}

{{- define "ocm.labels" -}}
{{ include "ocm.selector" . }}
app.kubernetes.io/managed-by: {{ toJson .Release.Service }}
app.kubernetes.io/version: {{ toJson .Chart.AppVersion }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" | toJson }}
{{- end -}}

{{/* The next four take (list $ $controller). */}}
{{- define "ocm.controller.selector" -}}
app.kubernetes.io/name: {{ (last .).name }}
{{ include "ocm.selector" (first .) }}
{{- end -}}

{{- define "ocm.controller.labels" -}}
app.kubernetes.io/name: {{ (last .).name }}
{{ include "ocm.labels" (first .) }}
{{- end -}}

{{- define "ocm.controller.metadata" -}}
name: {{ (last .).name }}
namespace: {{ toJson (first .).Release.Namespace }}
labels:
  {{- include "ocm.controller.labels" . | nindent 2 }}
{{- end -}}

{{- define "ocm.controller.image" -}}
{{- $root := first . -}}
{{- $controller := last . -}}
{{- $image := $controller.image | default dict -}}
{{- $repository := $image.repository -}}
{{- if not $repository -}}
  {{- $registry := required "Set image.registry to where `just push REGISTRY` put the images. There is no public registry." $root.Values.image.registry -}}
  {{- $repository = print (trimSuffix "/" $registry) "/" $controller.name -}}
{{- end -}}
{{- if $image.digest -}}
  {{- print $repository "@" $image.digest -}}
{{- else -}}
  {{- print $repository ":" (coalesce $image.tag $root.Values.image.tag $root.Chart.AppVersion) -}}
{{- end -}}
{{- end -}}

{{/* One container argument from (list FLAG VALUE). `$$` keeps Kubernetes from expanding $(NAME). */}}
{{- define "ocm.flag" -}}
{{- $value := last . -}}
{{- /* `print` would write 1000000 as 1e+06. */ -}}
{{- print "--" (first .) "=" (kindIs "string" $value | ternary $value (toJson $value)) | replace "$" "$$" | toJson -}}
{{- end -}}

{{/* For an object whose deletion would remove agents, or users' data. */}}
{{- define "ocm.kept" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Delete=false,Prune=false
{{- end -}}
