# Source: metal-csr-approver/templates/records-namespace.yaml
# Holds the admission records, which outlive the controller. It is in no kustomization and has no
# instance label, so that deleting or pruning the controller's objects keeps it.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-metal-csr-approver
  labels:
    app.kubernetes.io/name: metal-csr-approver
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
