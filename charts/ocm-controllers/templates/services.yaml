{{- range $c := include "ocm.controllers" . | fromJsonArray }}
---
# Only for finding the pods to scrape. Its name becomes their `job`.
apiVersion: v1
kind: Service
metadata:
  {{- include "ocm.controller.metadata" (list $ $c) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "ocm.controller.selector" (list $ $c) | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- end }}
