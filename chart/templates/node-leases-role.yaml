{{- if include "createsCsrRbac" . -}}
# A recovery is checked against the renewTime of the Node's Lease. Only `run --dry-run` watches.
{{ include "rbac" (list . "Role" "node-leases" "kube-node-lease") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
{{- end }}
