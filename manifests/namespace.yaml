# Source: metal-csr-approver/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: metal-csr-approver
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # A default project selector on OpenShift would exclude the pods from the control plane.
    openshift.io/node-selector: ""
