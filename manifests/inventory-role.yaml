# Source: metal-csr-approver/templates/inventory-role.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: metal-csr-approver-inventory
  namespace: openshift-machine-api
  labels:
    app.kubernetes.io/instance: metal-csr-approver
    app.kubernetes.io/name: metal-csr-approver
rules:
  - apiGroups: [metal3.io]
    resources: [baremetalhosts, hardwaredata]
    verbs: [list, watch]
  - apiGroups: [machine.openshift.io, cluster.x-k8s.io]
    resources: [machines]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list, watch]
  # A KubeadmConfig holds a join token and inline files. The controller keeps only the token ID.
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs]
    verbs: [list, watch]
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [ipaddressclaims, ipaddresses]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [metal3machines]
    verbs: [list, watch]
  - apiGroups: [ipam.metal3.io]
    resources: [ipclaims, ipaddresses]
    verbs: [list, watch]
  - apiGroups: [agent-install.openshift.io]
    resources: [agents]
    verbs: [list, watch]
  - apiGroups: [capi-provider.agent-install.openshift.io]
    resources: [agentmachines]
    verbs: [list, watch]
  # A Hardware's userData holds a join token. The controller keeps none of it.
  - apiGroups: [tinkerbell.org]
    resources: [hardware]
    verbs: [list, watch]
