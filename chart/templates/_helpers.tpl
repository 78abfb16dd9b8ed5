{{- /*
`helm upgrade --reuse-values` supplies the previous chart's defaults, not this one's. Templates therefore treat a value
that an earlier release lacks as optional, as in (.Values.rbac).create.
*/ -}}

{{- /* The Deployment's selector, which is immutable. */ -}}
{{- define "selectorLabels" -}}
app.kubernetes.io/name: metal-csr-approver
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- /* From (list ROOT LABELS): the selector labels, then LABELS, then commonLabels, in order of precedence. */ -}}
{{- define "mergeLabels" -}}
{{- $root := index . 0 -}}
{{- $selector := include "selectorLabels" $root | fromYaml -}}
{{ mergeOverwrite (dict) ($root.Values.commonLabels | default dict) (index . 1 | default dict) $selector | toYaml }}
{{- end }}

{{- define "labels" -}}
{{ include "mergeLabels" (list . dict) }}
{{- end }}

{{- /* The metadata of an object in the release's namespace. */ -}}
{{- define "metadata" -}}
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "labels" . | nindent 4 }}
{{- end }}

{{- /* Conditions. Each renders "true" or nothing. */ -}}

{{- define "hasController" -}}
{{ if not .Values.hosted.identityOnly }}true{{ end }}
{{- end }}

{{- define "createsRbac" -}}
{{ if ne (toString (.Values.rbac).create) "false" }}true{{ end }}
{{- end }}

{{- /* Roles in the cluster that runs the controller and holds the inventory. */ -}}
{{- define "createsControllerRbac" -}}
{{ and (include "createsRbac" .) (include "hasController" .) }}
{{- end }}

{{- /* Roles in the cluster that holds the CSRs. */ -}}
{{- define "createsCsrRbac" -}}
{{ if or .Values.hosted.identityOnly (not .Values.hosted.kubeconfigSecret) }}{{ include "createsRbac" . }}{{ end }}
{{- end }}

{{- define "serviceAccountName" -}}
{{ (.Values.serviceAccount).name | default .Release.Name }}
{{- end }}

{{- /*
The apiVersion, kind and metadata of a role or a binding, from (list ROOT KIND SUFFIX NAMESPACE). Its name starts with
the release's namespace, so that releases with the same name can share an inventory namespace.
*/ -}}
{{- define "rbac" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}
metadata:
  name: {{ include "roleName" . }}
  {{- with index . 3 }}
  namespace: {{ toYaml . }}
  {{- end }}
  labels:
    {{- include "labels" $root | nindent 4 }}
{{- end }}

{{- define "roleName" -}}
{{- $release := (index . 0).Release -}}
{{ list $release.Namespace $release.Name | uniq | join "-" }}-{{ index . 2 }}
{{- end }}

{{- /* Binds the role that "rbac" renders from the same arguments to the service account. */ -}}
{{- define "binding" -}}
{{- $root := index . 0 -}}
{{ include "rbac" (list $root (print (index . 1) "Binding") (index . 2) (index . 3)) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ include "roleName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "serviceAccountName" $root }}
    namespace: {{ $root.Release.Namespace }}
{{- end }}

{{- /*
Comma-separated. An empty list means the release's namespace: a cluster may have the inventory CRDs and no inventory,
and a forbidden list request is an error.
*/ -}}
{{- define "inventoryNamespaces" -}}
{{ .Values.inventoryNamespaces | default (list .Release.Namespace) | uniq | join "," }}
{{- end }}

{{- /* Fixed, so that the controller and every command read and write the same admission records. */ -}}
{{- define "recordsNamespace" -}}
kube-metal-csr-approver
{{- end }}

{{- define "podSecurityLevel" -}}
{{ ternary "privileged" "restricted" .Values.hostNetwork }}
{{- end }}
