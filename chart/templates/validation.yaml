{{- /* The checks that values.schema.json cannot express. Renders nothing. */ -}}
{{- if and .Values.hosted.kubeconfigSecret (not .Values.clusterNames) -}}
  {{- fail "hosted.kubeconfigSecret requires clusterNames" -}}
{{- end -}}
{{- if and (eq (toString (.Values.serviceAccount).create) "false") (not .Values.serviceAccount.name) -}}
  {{- fail "serviceAccount.create=false requires serviceAccount.name" -}}
{{- end -}}
{{- if and (.Values.existingPolicy).configMap .Values.policy -}}
  {{- fail "policy and existingPolicy.configMap are mutually exclusive" -}}
{{- end -}}
{{- if eq .Release.Namespace (include "recordsNamespace" .) -}}
  {{- fail (printf "namespace %s is reserved for admission records: the controller could patch its own policy there" .Release.Namespace) -}}
{{- end -}}
{{- if and (kindIs "string" .Values.policy) (not (.Values.existingPolicy).configMap) -}}
  {{- $policy := include "parsablePolicy" . | fromYaml -}}
  {{- with $policy.Error }}{{ fail (print "policy is not a YAML mapping: " .) }}{{ end -}}
  {{- /* fromYaml returns an empty map for an empty document too. */ -}}
  {{- if and (not $policy) (not (contains "{" (regexReplaceAll "#.*" .Values.policy ""))) -}}
    {{- fail "policy is not a YAML mapping: the text is empty; write {} for the defaults" -}}
  {{- end -}}
  {{- $schema := .Files.Get "policy.schema.json" | fromJson -}}
  {{- with include "listSchemaErrors" (list (get $schema "$defs") $schema $policy "policy") -}}
    {{- fail (print "invalid policy:\n" .) -}}
  {{- end -}}
{{- end -}}
