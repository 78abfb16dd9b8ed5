{{- if include "createsCsrRbac" . -}}
# Admission records: one labelled ConfigMap per host.
{{ include "rbac" (list . "Role" "records" (include "recordsNamespace" .)) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch]
{{- end }}
