{{- if include "createsCsrRbac" . -}}
{{- /* Helm refuses to adopt a namespace that `approve` or another release created, so that case renders nothing. */ -}}
{{- $existing := lookup "v1" "Namespace" "" (include "recordsNamespace" .) -}}
{{- $annotations := dig "metadata" "annotations" dict $existing -}}
{{- $owner := list (get $annotations "meta.helm.sh/release-namespace") (get $annotations "meta.helm.sh/release-name") -}}
{{- if or (not $existing) (deepEqual $owner (list .Release.Namespace .Release.Name)) -}}
# Holds the admission records, which outlive the controller. It is in no kustomization and has no
# instance label, so that deleting or pruning the controller's objects keeps it.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "recordsNamespace" . }}
  labels:
    {{- omit (include "labels" . | fromYaml) "app.kubernetes.io/instance" "pod-security.kubernetes.io/enforce" | toYaml | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
{{- end }}
