# yaml-language-server: $schema=schema.json
#
# OpenShift UPI, kubeadm or Talos: no inventory objects, so the hosts are listed here.

domains: [lab.example]
# Off OpenShift nothing else says where the API server's VIP is.
reservedAddresses: [192.0.2.5]
hosts:
  # No joinUntil: it keeps its serving renewals, and joins only with a recovery authorization.
  - name: compute-0
    addresses: [192.0.2.20, "2001:db8:1::20"]
  # May join up to this time. It keeps its serving renewals, and its SLAAC address is accepted.
  - name: compute-1
    names: [compute-1-data]
    addresses: [192.0.2.21, "2001:db8:1::21"]
    macs: ["52:54:00:12:34:56"]
    joinUntil: 2026-12-31T18:00:00Z
