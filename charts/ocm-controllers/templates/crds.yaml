{{- /* Templates rather than crds/, which Helm can neither switch off nor upgrade. */}}
{{- $groups := dict "statusAddon" "control.kubestellar.io" "addonStrategy" "devops.kubesphere.io" }}
{{- range $c := include "ocm.controllers" . | fromJsonArray }}
{{- if $c.installCRDs }}
{{- range $path, $_ := printf "files/crds/*.%s.yaml" (get $groups $c.key) | $.Files.Glob }}
{{- $metadata := dict "labels" (include "ocm.labels" $ | fromYaml) "annotations" (include "ocm.kept" $ | fromYaml) }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
