# Source: metal-csr-approver/templates/requests-binding.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: metal-csr-approver-requests
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: metal-csr-approver-requests
subjects:
  - kind: ServiceAccount
    name: metal-csr-approver
    namespace: metal-csr-approver
