# yaml-language-server: $schema=schema.json
#
# Assisted or agent-based installs. Run with --cluster-name set to the ClusterDeployment's name.

# An Agent's stage changes when it reboots into the cluster, minutes before its first request.
joinWindow: 1h
