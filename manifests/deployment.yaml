# Source: metal-csr-approver/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: metal-csr-approver
  namespace: metal-csr-approver
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: metal-csr-approver
      app.kubernetes.io/instance: metal-csr-approver
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: metal-csr-approver
        app.kubernetes.io/name: metal-csr-approver
      annotations:
        checksum/policy: 44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a
    spec:
      serviceAccountName: metal-csr-approver
      automountServiceAccountToken: true
      priorityClassName: system-cluster-critical
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        # The cloud provider that removes this taint may itself be waiting for a serving certificate.
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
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
      # No runAsUser: OpenShift assigns one, and the image has its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: approver
          image: "localhost/metal-csr-approver:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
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
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: http, containerPort: 9797}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          # A policy error appears in the pod's status, even on a node whose logs cannot be fetched yet.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/metal-csr-approver, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: metal-csr-approver}
