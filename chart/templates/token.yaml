{{- if .Values.hosted.identityOnly -}}
# Kubernetes adds a token that does not expire. To revoke it, delete the ServiceAccount.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ .Release.Name }}-token
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "serviceAccountName" . }}
{{- end }}
