apiVersion: v1
kind: Namespace
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: metal-csr-approver
    pod-security.kubernetes.io/enforce: restricted
  name: kube-metal-csr-approver
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    openshift.io/node-selector: ""
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
    pod-security.kubernetes.io/enforce: restricted
  name: metal-csr-approver
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver
  namespace: metal-csr-approver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-events
  namespace: default
rules:
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-records
  namespace: kube-metal-csr-approver
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-node-leases
  namespace: kube-node-lease
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-own
  namespace: metal-csr-approver
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - metal-csr-approver
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-inventory
  namespace: openshift-machine-api
rules:
- apiGroups:
  - metal3.io
  resources:
  - baremetalhosts
  - hardwaredata
  verbs:
  - list
  - watch
- apiGroups:
  - machine.openshift.io
  - cluster.x-k8s.io
  resources:
  - machines
  verbs:
  - list
  - watch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - clusters
  verbs:
  - list
  - watch
- apiGroups:
  - bootstrap.cluster.x-k8s.io
  resources:
  - kubeadmconfigs
  verbs:
  - list
  - watch
- apiGroups:
  - ipam.cluster.x-k8s.io
  resources:
  - ipaddressclaims
  - ipaddresses
  verbs:
  - list
  - watch
- apiGroups:
  - infrastructure.cluster.x-k8s.io
  resources:
  - metal3machines
  verbs:
  - list
  - watch
- apiGroups:
  - ipam.metal3.io
  resources:
  - ipclaims
  - ipaddresses
  verbs:
  - list
  - watch
- apiGroups:
  - agent-install.openshift.io
  resources:
  - agents
  verbs:
  - list
  - watch
- apiGroups:
  - capi-provider.agent-install.openshift.io
  resources:
  - agentmachines
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-requests
rules:
- apiGroups:
  - certificates.k8s.io
  resources:
  - certificatesigningrequests
  verbs:
  - list
  - watch
- apiGroups:
  - certificates.k8s.io
  resources:
  - certificatesigningrequests/approval
  verbs:
  - patch
- apiGroups:
  - certificates.k8s.io
  resourceNames:
  - kubernetes.io/kube-apiserver-client-kubelet
  - kubernetes.io/kubelet-serving
  resources:
  - signers
  verbs:
  - approve
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - config.openshift.io
  resources:
  - dnses
  - infrastructures
  verbs:
  - list
  - watch
- apiGroups:
  - k8s.ovn.org
  resources:
  - egressips
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-events
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metal-csr-approver-events
subjects:
- kind: ServiceAccount
  name: metal-csr-approver
  namespace: metal-csr-approver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-records
  namespace: kube-metal-csr-approver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metal-csr-approver-records
subjects:
- kind: ServiceAccount
  name: metal-csr-approver
  namespace: metal-csr-approver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-node-leases
  namespace: kube-node-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metal-csr-approver-node-leases
subjects:
- kind: ServiceAccount
  name: metal-csr-approver
  namespace: metal-csr-approver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-own
  namespace: metal-csr-approver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metal-csr-approver-own
subjects:
- kind: ServiceAccount
  name: metal-csr-approver
  namespace: metal-csr-approver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-inventory
  namespace: openshift-machine-api
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metal-csr-approver-inventory
subjects:
- kind: ServiceAccount
  name: metal-csr-approver
  namespace: metal-csr-approver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver-requests
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: metal-csr-approver-requests
subjects:
- kind: ServiceAccount
  name: metal-csr-approver
  namespace: metal-csr-approver
---
apiVersion: v1
data:
  policy.yaml: |
    {}
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver
  namespace: metal-csr-approver
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
  name: metal-csr-approver
  namespace: metal-csr-approver
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/instance: metal-csr-approver
      app.kubernetes.io/name: metal-csr-approver
  template:
    metadata:
      annotations:
        checksum/policy: 44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a
      labels:
        app.kubernetes.io/instance: metal-csr-approver
        app.kubernetes.io/name: metal-csr-approver
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
            - matchExpressions:
              - key: node-role.kubernetes.io/master
                operator: Exists
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/instance: metal-csr-approver
                  app.kubernetes.io/name: metal-csr-approver
              topologyKey: kubernetes.io/hostname
            weight: 100
      automountServiceAccountToken: true
      containers:
      - args:
        - run
        - --leader-elect
        - --lease-name=metal-csr-approver
        - --listen=[$(POD_IP)]:9797
        - --log-format=json
        - --policy=/etc/metal-csr-approver/policy.yaml
        - --inventory-namespace=openshift-machine-api
        env:
        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        image: localhost/metal-csr-approver:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 20
          timeoutSeconds: 5
        name: approver
        ports:
        - containerPort: 9797
          name: http
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          limits:
            memory: 256Mi
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /etc/metal-csr-approver
          name: policy
          readOnly: true
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: metal-csr-approver
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: node-role.kubernetes.io/master
        operator: Exists
      volumes:
      - configMap:
          name: metal-csr-approver
        name: policy
