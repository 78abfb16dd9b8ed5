{{- $path := (.Values.existingPolicy).caConfigMap | default ((include "parsablePolicy" . | fromYaml).renewal).caConfigMap }}
{{- if and $path (include "createsCsrRbac" .) -}}
{{- $role := list . "Role" "kubelet-ca" (dir $path) -}}
{{ include "rbac" $role }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ base $path | quote }}]
    verbs: [get]
---
{{ include "binding" $role }}
{{- end }}
