# Source: metal-csr-approver/templates/service-binding.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: metal-csr-approver-service
  namespace: default
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: metal-csr-approver-service
subjects:
  - kind: ServiceAccount
    name: metal-csr-approver
    namespace: metal-csr-approver
