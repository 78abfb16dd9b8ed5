{{- if and (include "hasController" .) .Values.alerts -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "metadata" . }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
