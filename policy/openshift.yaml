# yaml-language-server: $schema=schema.json
#
# OpenShift, installer-provisioned, in a libvirt lab. Every line is optional.

# DHCP hands out names under another domain than the cluster's.
domains: [dhcp.example]
# Inspection saw no IPv6 lease. This is the DHCPv6 pool, without the gateway.
addressRanges: ["2001:db8:1::/120"]
reservedAddresses: ["2001:db8:1::1"]
# An address that was once approved by hand stays approved.
renewal:
  caConfigMap: openshift-config-managed/csr-controller-ca
