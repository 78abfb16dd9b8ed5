{{- if include "createsCsrRbac" . -}}
{{ include "binding" (list . "Role" "node-leases" "kube-node-lease") }}
{{- end }}
