{{- if include "createsCsrRbac" . -}}
{{ include "binding" (list . "Role" "events" "default") }}
{{- end }}
