{{- range $c := include "ocm.controllers" . | fromJsonArray }}
{{- if $c.podDisruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "ocm.controller.metadata" (list $ $c) | nindent 2 }}
spec:
  # Unlike minAvailable, this lets a node with the only replica be drained.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "ocm.controller.selector" (list $ $c) | nindent 6 }}
{{- end }}
{{- end }}
