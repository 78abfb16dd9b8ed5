# yaml-language-server: $schema=schema.json
#
# The defaults. OpenShift on installer-provisioned bare metal needs no policy file at all.
# Check a file with: metal-csr-approver policy check FILE

# Domains under which a host may request its first label, besides OpenShift's base domain. Not their subdomains.
domains: []

# How long after a host's latest installation step its first request may come.
joinWindow: 2h

# A host may request any address in these that is not reserved, another host's, or reported by another Node.
addressRanges: []

# Addresses or networks that are never approved, besides OpenShift's API and ingress VIPs.
reservedAddresses: []

# Who may request a first client certificate. A final * matches any ending.
bootstrapIdentities:
  - username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    group: system:serviceaccounts:openshift-machine-config-operator
  - username: system:bootstrap:*
    group: system:bootstrappers

# True holds first client requests for every host that has no requestor of its own.
requireHostCredential: false

# A recovery authorization for every live host, for requests created up to this time.
# recoverUntil: 2027-01-31T18:00:00Z

# Hosts that no inventory object describes, or more evidence for those that one does.
hosts: []

# True makes a Node that matches no host a host of its own, for serving requests only.
trustRegisteredNodes: false

# DNS servers whose PTR, A and AAAA records count as evidence. Never the cluster's own DNS.
dnsServers: []

# Accept the SANs of a node's current serving certificate again, if this CA signed it.
# renewal: {caConfigMap: openshift-config-managed/csr-controller-ca}

# Further conditions on every request: namePattern, networks, maxLifetime.
limits: {}

# False leaves that kind of request to others.
approveClient: true
approveServing: true
