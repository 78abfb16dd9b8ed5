# A token of the controller's service account, for the systemd unit. It does not expire.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  # A generated name, because a Secret that is created again under one name can get the same token.
  generateName: hypervisor-token-
  labels:
    metal-csr-approver/hypervisor-token: "true"
  annotations:
    kubernetes.io/service-account.name: metal-csr-approver
