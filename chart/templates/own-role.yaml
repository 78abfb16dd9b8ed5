{{- if include "createsControllerRbac" . -}}
{{ include "rbac" (list . "Role" "own" .Release.Namespace) }}
rules:
  # RBAC cannot restrict `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Release.Name }}]
    verbs: [get, update]
  {{- if .Values.hostNetwork }}
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [hostnetwork-v2]
    verbs: [use]
  {{- end }}
{{- end }}
