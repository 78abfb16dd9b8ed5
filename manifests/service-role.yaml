# Source: metal-csr-approver/templates/service-role.yaml
# The addresses of the API server's Service are reserved: pods would trust a certificate for them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metal-csr-approver-service
  namespace: default
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kubernetes]
    verbs: [list, watch]
