# yaml-language-server: $schema=schema.json
#
# A hosted control plane. Run with --cluster-name, both inventory namespaces, and the management cluster as
# --inventory-kubeconfig or --inventory-in-cluster.

# The nodes are named under the site's domain, not the hosted cluster's.
domains: [ocp.lab.example]
limits:
  networks: [192.0.2.0/24, "2001:db8:1::/64"]
