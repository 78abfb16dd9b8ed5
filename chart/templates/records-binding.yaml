{{- if include "createsCsrRbac" . -}}
{{ include "binding" (list . "Role" "records" (include "recordsNamespace" .)) }}
{{- end }}
