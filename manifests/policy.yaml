# Source: metal-csr-approver/templates/policy.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: metal-csr-approver
  namespace: metal-csr-approver
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
data:
  policy.yaml: |2
    {}
