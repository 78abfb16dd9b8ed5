apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken:
    apiServerEndpoint: api.k8s.lab.example:6443
    token: TOKEN
    caCertHashes: [CA_HASH]
nodeRegistration:
  # These check the machine that the lab runs on.
  ignorePreflightErrors: [all]
timeouts:
  # After this, kubeadm deletes the bootstrap kubeconfig. The default is five minutes.
  tlsBootstrap: 24h
