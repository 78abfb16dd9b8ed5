# yaml-language-server: $schema=schema.json
#
# Cluster API with Metal3. Run with --inventory-namespace and --cluster-name.

# The workload cluster has no DNS or Infrastructure object, so name its domain and any VIP other than the
# controlPlaneEndpoint of its Cluster, which is always reserved.
domains: [lab.example]
reservedAddresses: [192.0.2.5]
