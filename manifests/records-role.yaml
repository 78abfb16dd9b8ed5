# Source: metal-csr-approver/templates/records-role.yaml
# Admission records: one labelled ConfigMap per host.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metal-csr-approver-records
  namespace: kube-metal-csr-approver
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch]
