{{- if include "hasController" . -}}
{{- $existingPolicy := .Values.existingPolicy | default dict -}}
{{- $hosted := .Values.hosted.kubeconfigSecret -}}
apiVersion: apps/v1
kind: Deployment
{{ include "metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  # A surge pod could not bind the host port of the pod that it replaces.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mergeLabels" (list . .Values.podLabels) | nindent 8 }}
      {{- /* The checksum rolls the pods, so that `helm upgrade --wait` fails on a policy that the controller rejects. */}}
      annotations:
        {{- merge (dict "checksum/policy" (include "policy" . | sha256sum)) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "serviceAccountName" . }}
      automountServiceAccountToken: true
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with include "priorityClassName" . }}
      priorityClassName: {{ . }}
      {{- end }}
      tolerations:
        {{- if not $hosted }}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        # The cloud provider that removes this taint may itself be waiting for a serving certificate.
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
        {{- end }}
        {{- if .Values.hostNetwork }}
        # With no effect this covers NoExecute, which would evict the pod from a node without CNI after 5 minutes.
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
        {{- end }}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      affinity:
        {{- include "affinity" . | nindent 8 }}
      # No runAsUser: OpenShift assigns one, and the image has its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: approver
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - run
            {{- /* A dry run writes nothing, so it takes no Lease. */}}
            {{- if not (has "--dry-run" (.Values.extraArgs | default list)) }}
            - --leader-elect
            {{- end }}
            - --lease-name={{ .Release.Name }}
            - --listen=[$(POD_IP)]:{{ .Values.port }}
            - --log-format={{ .Values.logFormat }}
            - --policy=/etc/metal-csr-approver/policy.yaml
            - --inventory-namespace={{ include "inventoryNamespaces" . }}
            {{- range .Values.clusterNames }}
            - {{ print "--cluster-name=" . | quote }}
            {{- end }}
            {{- if $hosted }}
            - --kubeconfig=/etc/hosted/kubeconfig
            - --inventory-in-cluster
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- with (.Values.apiServer).host }}
            - {name: KUBERNETES_SERVICE_HOST, value: {{ trimAll "[]" . | quote }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ $.Values.apiServer.port | default 6443 | quote }}}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          # A policy error appears in the pod's status, even on a node whose logs cannot be fetched yet.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/metal-csr-approver, readOnly: true}
            {{- if $hosted }}
            - {name: hosted, mountPath: /etc/hosted, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          {{- if $existingPolicy.configMap }}
          configMap:
            name: {{ $existingPolicy.configMap | quote }}
            items: [{key: {{ $existingPolicy.key | default "policy.yaml" | quote }}, path: policy.yaml}]
          {{- else }}
          configMap: {name: {{ .Release.Name }}}
          {{- end }}
        {{- if $hosted }}
        - name: hosted
          secret:
            secretName: {{ $hosted | quote }}
            items: [{key: {{ .Values.hosted.kubeconfigKey | quote }}, path: kubeconfig}]
        {{- end }}
{{- end }}
