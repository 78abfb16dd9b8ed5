{{- if .Values.createNamespace -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    {{- include "labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ include "podSecurityLevel" . }}
  annotations:
    # A default project selector on OpenShift would exclude the pods from the control plane.
    openshift.io/node-selector: ""
{{- end }}
