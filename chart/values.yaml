# scripts/release replaces this with the published image. For your own registry, set it, preferably by digest.
image: localhost/metal-csr-approver:0.2.0
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The leader approves; the other replicas keep their watches synced.
replicas: 2

# The policy file's contents, as a map or as text (--set-file policy=policy.yaml). A change rolls the pods. Empty
# text is an error.
policy: {}

# Instead of `policy`: a ConfigMap in the release's namespace that you manage. The controller reloads it when it changes.
existingPolicy:
  configMap: ""
  key: policy.yaml
  # That policy's renewal.caConfigMap (NAMESPACE/NAME), if set, so that the chart grants read access to it.
  caConfigMap: ""

# The namespaces of hosts and machines. Each gets a read-only Role, so it must exist. Empty if the cluster has no
# inventory.
inventoryNamespaces: [openshift-machine-api]

# Keep only hosts tied to this cluster. Required with Agents, with `hosted`, and with several Cluster API clusters.
clusterNames: []

hosted:
  # In a management cluster: the Secret in the release's namespace that holds the hosted cluster's kubeconfig.
  kubeconfigSecret: ""
  kubeconfigKey: kubeconfig
  # In a hosted cluster: install no controller, only a service account with its token and roles, and the namespace of
  # the admission records.
  identityOnly: false

# Run before the pod network does. The namespace must then allow privileged pods, and each replica needs its own node.
hostNetwork: false

# Connect to this DNS name or IP address instead of the `kubernetes` Service, which may be unreachable before the pod
# network runs. The API server's certificate must include it.
apiServer:
  host: ""
  port: 6443

# For probes and metrics.
port: 9797
logFormat: json

# Further arguments of `run`, such as --dry-run, and further EnvVar objects.
extraArgs: []
extraEnv: []

serviceAccount:
  create: true
  # Defaults to the release's name. Required with `create: false`.
  name: ""

rbac:
  # False omits every role and binding, and the namespace of the admission records.
  create: true

# Include the release's Namespace, with its Pod Security label and node-selector annotation. For `helm template` only.
createNamespace: false

# Keeps one pod available during drains. Never rendered for fewer than 2 replicas. `true` requires two nodes that can
# run the pods, or it blocks the drain of the only one. `auto` is true when Helm finds two control-plane Nodes, and
# `hosted`, `nodeSelector`, `affinity` and `rbac` have their defaults.
podDisruptionBudget: auto

networkPolicy:
  enabled: false
  # The NetworkPolicyPeers that may connect to `port`. Empty allows all.
  ingressFrom: []
  # NetworkPolicyEgressRules; a rule for `apiServer.port` is added if `apiServer.host` is set. Empty leaves egress
  # unrestricted.
  egress:
    # API servers.
    - ports: [{protocol: TCP, port: 443}, {protocol: TCP, port: 6443}]
    # DNS. OpenShift's DNS pods listen on 5353.
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}, {protocol: UDP, port: 5353}, {protocol: TCP, port: 5353}]
    # Kubelets, for the policy's `renewal`.
    - ports: [{protocol: TCP, port: 10250}]

# Both need the Prometheus operator's CRDs.
serviceMonitor: false
alerts: false

# The request covers 1,000 hosts, and the limit 5,000 and a flood; docs/performance.md has the figures.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}

# Added to every object and to the pods. No label overrides app.kubernetes.io/name or app.kubernetes.io/instance.
commonLabels: {}
podLabels: {}
podAnnotations: {}

# Null selects system-cluster-critical, or no class with `hosted`. "" selects no class.
priorityClassName: null
nodeSelector: {}
# Each key replaces its default: nodeAffinity requires the control plane (except with `hosted`), and podAntiAffinity
# prefers separate nodes.
affinity: {}
# In addition to the control plane's.
tolerations: []
