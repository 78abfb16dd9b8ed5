{{- if include "createsCsrRbac" . -}}
{{ include "binding" (list . "ClusterRole" "requests" "") }}
{{- end }}
