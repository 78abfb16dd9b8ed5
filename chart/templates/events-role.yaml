{{- if include "createsCsrRbac" . -}}
# Events about a cluster-scoped object are stored in namespace `default`.
{{ include "rbac" (list . "Role" "events" "default") }}
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
{{- end }}
