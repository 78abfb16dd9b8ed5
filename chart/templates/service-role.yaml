{{- if include "createsCsrRbac" . -}}
# The addresses of the API server's Service are reserved: pods would trust a certificate for them.
{{ include "rbac" (list . "Role" "service" "default") }}
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kubernetes]
    verbs: [list, watch]
{{- end }}
