{{- if include "createsControllerRbac" . }}
{{- range include "inventoryNamespaces" . | splitList "," }}
---
{{ include "binding" (list $ "Role" "inventory" .) }}
{{- end }}
{{- end }}
