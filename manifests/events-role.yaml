# Source: metal-csr-approver/templates/events-role.yaml
# Events about a cluster-scoped object are stored in namespace `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metal-csr-approver-events
  namespace: default
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
