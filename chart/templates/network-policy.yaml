{{- if and (include "hasController" .) (.Values.networkPolicy).enabled -}}
{{- $egress := .Values.networkPolicy.egress -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "metadata" . }}
spec:
  podSelector:
    matchLabels:
      {{- include "selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if $egress }}, Egress{{ end }}]
  ingress:
    - ports: [{protocol: TCP, port: {{ .Values.port }}}]
      {{- with .Values.networkPolicy.ingressFrom }}
      from: {{ toJson . }}
      {{- end }}
  {{- if $egress }}
  egress:
    {{- range $egress }}
    - {{ toJson . }}
    {{- end }}
    {{- if (.Values.apiServer).host }}
    - ports: [{protocol: TCP, port: {{ .Values.apiServer.port | default 6443 }}}]
    {{- end }}
  {{- end }}
{{- end }}
