{{- if include "createsCsrRbac" . -}}
{{ include "binding" (list . "Role" "service" "default") }}
{{- end }}
