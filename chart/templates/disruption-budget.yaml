{{- if and (include "hasController" .) (include "hasDisruptionBudget" .) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "metadata" . }}
spec:
  minAvailable: 1
  {{- /* Server-side apply rejects this field where the API server does not know it. */}}
  {{- if semverCompare ">=1.26.0-0" .Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "selectorLabels" . | nindent 6 }}
{{- end }}
