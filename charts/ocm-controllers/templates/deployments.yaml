{{- range $c := include "ocm.controllers" . | fromJsonArray }}
{{- $this := list $ $c }}
{{- $selector := include "ocm.controller.selector" $this | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ocm.controller.metadata" $this | nindent 2 }}
spec:
  replicas: {{ int $c.replicas }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  strategy:
    rollingUpdate:
      # The leader leaves only once its successor's caches are warm.
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        {{- merge dict $selector ($c.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $c.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $c.name }}
      automountServiceAccountToken: true
      # A Service's variables could pass for flags, whose variables also start with OCM_.
      enableServiceLinks: false
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with index $c $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with $c.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- toYaml $selector | nindent 14 }}
        {{- end }}
      securityContext:
        {{- toYaml $c.podSecurityContext | nindent 8 }}
      containers:
        - name: controller
          image: {{ include "ocm.controller.image" $this | toJson }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - {{ include "ocm.flag" (list "ocm-namespace" $.Values.ocmNamespace) }}
            - {{ include "ocm.flag" (list "log-level" $c.logLevel) }}
            - {{ include "ocm.flag" (list "log-format" $c.logFormat) }}
            {{- with $c.labels }}
            {{- $pairs := list }}
            {{- range $key, $value := . }}
            {{- $pairs = append $pairs (print $key "=" $value) }}
            {{- end }}
            - {{ include "ocm.flag" (list "labels" (join "," $pairs)) }}
            {{- end }}
            {{- with $c.agent }}
            - {{ include "ocm.flag" (list "agent-image" .image) }}
            {{- range $flag, $value := .flags }}
            - {{ include "ocm.flag" (list (print "agent-" $flag) $value) }}
            {{- end }}
            {{- end }}
            {{- range $c.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          {{- with $c.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml $c.resources | nindent 12 }}
          securityContext:
            {{- toYaml $c.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
