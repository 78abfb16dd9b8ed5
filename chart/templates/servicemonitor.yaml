{{- if and (include "hasController" .) .Values.serviceMonitor -}}
apiVersion: v1
kind: Service
{{ include "metadata" . }}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  # The alerts need the metrics of replicas that are not ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "selectorLabels" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "metadata" . }}
spec:
  selector:
    matchLabels:
      {{- include "selectorLabels" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics}
{{- end }}
