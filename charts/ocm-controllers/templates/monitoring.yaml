{{- /* Takes (list $ $values). */}}
{{- define "ocm.monitoring.metadata" -}}
name: {{ toJson (first .).Release.Name }}
namespace: {{ toJson (first .).Release.Namespace }}
labels:
  {{- merge (include "ocm.labels" (first .) | fromYaml) ((last .).labels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "ocm.monitoring.metadata" (list $ .) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "ocm.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ toJson .interval }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "ocm.monitoring.metadata" (list $ .) | nindent 2 }}
spec:
  groups:
    {{- ($.Files.Get "files/alerts.yaml" | fromYaml).groups | toYaml | nindent 4 }}
    # Only the chart knows which controllers there should be.
    - name: ocm-controllers.presence
      rules:
        {{- range $c := include "ocm.controllers" $ | fromJsonArray }}
        {{- if $c.replicas }}
        - alert: OcmControllerAbsent
          expr: absent(up{job="{{ $c.name }}"})
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: Prometheus finds no pod of {{ $c.name }}.
        {{- end }}
        {{- else }} []
        {{- end }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ocm.monitoring.metadata" (list $ .) | nindent 2 }}
data:
  ocm-controllers.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
