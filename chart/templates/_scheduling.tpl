{{- define "defaultAffinity" -}}
{{- if not .Values.hosted.kubeconfigSecret }}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
{{- end }}
{{- /* Preferred, not required, so that both replicas can run on a single node. */}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels:
            {{- include "selectorLabels" . | nindent 12 }}
{{- end }}

{{- /* Each top-level key of `affinity` replaces the default for that key. */ -}}
{{- define "affinity" -}}
{{- $affinity := include "defaultAffinity" . | fromYaml -}}
{{- range $key, $value := .Values.affinity }}{{ $_ := set $affinity $key $value }}{{ end -}}
{{ toYaml $affinity }}
{{- end }}

{{- define "priorityClassName" -}}
{{- if kindIs "string" .Values.priorityClassName }}{{ .Values.priorityClassName }}
{{- else if not .Values.hosted.kubeconfigSecret }}system-cluster-critical
{{- end }}
{{- end }}

{{- /*
Renders "true" or nothing. A budget that keeps one pod available blocks a drain unless another node can run that pod,
so `auto` requires the default scheduling rules and two control-plane Nodes. `helm template` sees no Nodes.
*/ -}}
{{- define "hasDisruptionBudget" -}}
{{- $mode := toString .Values.podDisruptionBudget -}}
{{- $isCustom := or .Values.hosted.kubeconfigSecret .Values.nodeSelector .Values.affinity -}}
{{- if or (lt (int .Values.replicas) 2) (eq $mode "false") -}}
{{- else if eq $mode "true" -}}
true
{{- else if and (include "createsRbac" .) (not $isCustom) -}}
  {{- $nodeCount := 0 -}}
  {{- range (lookup "v1" "Node" "" "").items -}}
    {{- $labels := .metadata.labels | default dict -}}
    {{- if pick $labels "node-role.kubernetes.io/control-plane" "node-role.kubernetes.io/master" -}}
      {{- $nodeCount = add1 $nodeCount -}}
    {{- end -}}
  {{- end -}}
  {{- if ge $nodeCount 2 }}true{{ end -}}
{{- end -}}
{{- end }}
