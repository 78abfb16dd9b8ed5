# Source: metal-csr-approver/templates/node-leases-role.yaml
# A recovery is checked against the renewTime of the Node's Lease. Only `run --dry-run` watches.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metal-csr-approver-node-leases
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
