{{- if include "createsControllerRbac" . -}}
{{ include "binding" (list . "Role" "own" .Release.Namespace) }}
{{- end }}
