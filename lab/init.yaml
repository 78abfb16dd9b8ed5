apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
# The lab has no container images.
skipPhases: [preflight, addon]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
# Without a version, kubeadm looks one up on the internet.
kubernetesVersion: v1.34.0
imageRepository: localhost
controlPlaneEndpoint: api.k8s.lab.example:6443
networking:
  serviceSubnet: 198.51.100.0/24,2001:db8:2::/112
etcd:
  local:
    # kubeadm selects etcd's flags by this version.
    imageTag: 3.4.16-0
apiServer:
  extraArgs:
    - {name: kubelet-certificate-authority, value: /etc/kubernetes/pki/ca.crt}
controllerManager:
  extraArgs:
    - {name: leader-elect, value: "false"}
    - {name: node-monitor-grace-period, value: 25s}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
serverTLSBootstrap: true
nodeLeaseDurationSeconds: 20
# The rest is for hosts that are containers, and run no pods.
staticPodPath: /etc/kubernetes/no-pods
failSwapOn: false
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
makeIPTablesUtilChains: false
oomScoreAdj: 0
