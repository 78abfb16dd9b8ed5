{{- if and (include "hasController" .) (not (.Values.existingPolicy).configMap) -}}
apiVersion: v1
kind: ConfigMap
{{ include "metadata" . }}
data:
  policy.yaml: |2
    {{- include "policy" . | nindent 4 }}
{{- end }}
