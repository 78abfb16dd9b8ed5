# yaml-language-server: $schema=schema.json
#
# Talos, kubeadm or Kubespray: serving certificates for every Node, with no list of hosts.

# Kubernetes itself admits the nodes.
approveClient: false
trustRegisteredNodes: true
# The nodes' addresses, without the gateway and any VIP.
addressRanges: [192.0.2.20-192.0.2.200]
# Needed only if the Nodes' names have a domain.
domains: [lab.example]
