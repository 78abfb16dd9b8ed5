# Generated from the chart by scripts/render.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - events-binding.yaml
  - events-role.yaml
  - inventory-binding.yaml
  - inventory-role.yaml
  - namespace.yaml
  - node-leases-binding.yaml
  - node-leases-role.yaml
  - own-binding.yaml
  - own-role.yaml
  - policy.yaml
  - records-binding.yaml
  - records-role.yaml
  - requests-binding.yaml
  - requests-role.yaml
  - service-binding.yaml
  - service-role.yaml
  - serviceaccount.yaml
