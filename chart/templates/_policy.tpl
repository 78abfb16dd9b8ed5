{{- /* The policy file's text, without a byte order mark. */ -}}
{{- define "policy" -}}
{{- $policy := .Values.policy | default dict -}}
{{ if kindIs "string" $policy }}{{ trimPrefix "\ufeff" $policy }}{{ else }}{{ toYaml $policy }}{{ end }}
{{- end }}

{{- /* The policy as input for fromYaml, which rejects an unquoted item such as ::/0 in a flow sequence. */ -}}
{{- define "parsablePolicy" -}}
{{ regexReplaceAll `((?:[^"']\[|,)\s*)(::[0-9A-Fa-f:./-]*)` (include "policy" .) `${1}"${2}"` }}
{{- end }}

{{- /*
From (list DEFINITIONS SCHEMA VALUE PATH), renders one line for each violation of SCHEMA by VALUE. It implements the
JSON Schema keywords that policy.schema.json uses. Null is left to the controller, and any scalar counts as a string,
as in the controller's parser.
*/ -}}
{{- define "listSchemaErrors" -}}
{{- $definitions := index . 0 -}}
{{- $schema := index . 1 -}}
{{- $value := index . 2 -}}
{{- $path := index . 3 -}}
{{- with get $schema "$ref" }}{{ $schema = get $definitions (base .) }}{{ end -}}
{{- $types := kindIs "slice" $schema.type | ternary $schema.type (list $schema.type) -}}
{{- $type := get (dict "map" "object" "slice" "array" "bool" "boolean" "float64" "integer") (kindOf $value) | default "string" -}}
{{- $isScalar := not (has $type (list "object" "array")) -}}

{{- if kindIs "invalid" $value -}}
{{- else if or $schema.anyOf $schema.oneOf -}}
  {{- $results := list -}}
  {{- range or $schema.anyOf $schema.oneOf -}}
    {{- if ne (toString .type) "null" -}}
      {{- $results = append $results (include "listSchemaErrors" (list $definitions . $value $path)) -}}
    {{- end -}}
  {{- end -}}
  {{- if not (has "" $results) }}{{ join "or:\n" (uniq $results) }}{{ end -}}
{{- else if and $schema.type (not (has $type $types)) (not (and $isScalar (has "string" $types))) -}}
  {{- printf "%s: expected %s, found %s\n" $path (first $types) $type -}}
{{- else if eq $type "array" -}}
  {{- range $index, $item := $value -}}
    {{- include "listSchemaErrors" (list $definitions ($schema.items | default dict) $item (printf "%s[%d]" $path $index)) -}}
  {{- end -}}
{{- else if eq $type "object" -}}
  {{- range $schema.required -}}
    {{- if not (hasKey $value .) }}{{ printf "%s: missing field %q\n" $path . }}{{ end -}}
  {{- end -}}
  {{- range $key, $item := $value -}}
    {{- if hasKey $schema.properties $key -}}
      {{- include "listSchemaErrors" (list $definitions (get $schema.properties $key) $item (print $path "." $key)) -}}
    {{- else if eq (toString $schema.additionalProperties) "false" -}}
      {{- printf "%s: unknown field %q\n" $path $key -}}
    {{- end -}}
  {{- end -}}
{{- else if $schema.pattern -}}
  {{- $text := eq $type "string" | ternary $value (toJson $value) -}}
  {{- if not (regexMatch $schema.pattern $text) -}}
    {{- printf "%s: invalid value %q: expected %s\n" $path $text $schema.description -}}
  {{- end -}}
{{- end -}}
{{- end }}
