# A made-up dual-stack install that has stalled: three masters are Ready, and both workers' requests stay Pending.
# Inspection recorded worker-0-0, and the kubelet asks as worker-0-0.ocp.lab.example.
apiVersion: v1
kind: List
items:
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-4rv5x, creationTimestamp: '2026-06-01T12:11:00Z'}
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: ['system:serviceaccounts', 'system:serviceaccounts:openshift-machine-config-operator', 'system:authenticated']
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkF6Q0JxZ0lCQURCSU1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14THpBdEJnTlZCQU1NSm5ONQpjM1JsYlRwdWIyUmxPbmR2Y210bGNpMHdMVEF1YjJOd0xteGhZaTVsZUdGdGNHeGxNRmt3RXdZSEtvWkl6ajBDCkFRWUlLb1pJemowREFRY0RRZ0FFVjlackIzeHFXMk5OMXF5b21NRUNaa1lyM1hSRmNId1d0d05VK1c3YlZpaUUKMDQwQnorU0pnQnlaWWhpUmZnWVVCK283cGJ5UHluRFN5VVVST2pUOG5LQUFNQW9HQ0NxR1NNNDlCQU1DQTBnQQpNRVVDSUh1a1JKM0JMWU1vR3BSa3RsLzdpa1ZlR2c2ejBpVTBXa3kvSjZ3SXcwUStBaUVBaWk3azNGUTA5YWtsCllMeFZGVzYyL1ROak11NnVwWXkzaVNHT1VUYU1IRUE9Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-9kq2m, creationTimestamp: '2026-06-01T12:12:00Z'}
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: ['system:serviceaccounts', 'system:serviceaccounts:openshift-machine-config-operator', 'system:authenticated']
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkF6Q0JxZ0lCQURCSU1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14THpBdEJnTlZCQU1NSm5ONQpjM1JsYlRwdWIyUmxPbmR2Y210bGNpMHdMVEV1YjJOd0xteGhZaTVsZUdGdGNHeGxNRmt3RXdZSEtvWkl6ajBDCkFRWUlLb1pJemowREFRY0RRZ0FFMXpaR0Uxb1BMYldPb1dCc0FtVEE2dmtZVlZKRFFBUE1aVEduWFR1UnZsQU8KbUV1b2NwdXFRU01BTzJCRXR0ZWtzNUNvZ2llRWpMckpYUGhEc3ZvZC9LQUFNQW9HQ0NxR1NNNDlCQU1DQTBnQQpNRVVDSVFDc0FFcStVeWc5Qnl1TU96UTJ1aE1XSXJNYWVaa3cybnZjQmRCZlZrQ2JSd0lnR2U5NGZhc3RKVlFxCllYOGExMEs0ZldLT1JEUXlQaFdtZUM2OHI4cWxMbE09Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-tz7wd, creationTimestamp: '2026-06-01T12:26:00Z'}
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: ['system:serviceaccounts', 'system:serviceaccounts:openshift-machine-config-operator', 'system:authenticated']
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkF6Q0JxZ0lCQURCSU1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14THpBdEJnTlZCQU1NSm5ONQpjM1JsYlRwdWIyUmxPbmR2Y210bGNpMHdMVEF1YjJOd0xteGhZaTVsZUdGdGNHeGxNRmt3RXdZSEtvWkl6ajBDCkFRWUlLb1pJemowREFRY0RRZ0FFdlladElRQVZHb1NyMjNoOUdyRXdOQmN3N0pYWEt2cDlmZWJHZGM4ZVZ5dDIKOWM1NkIweXNLSDNseWxzVEZiZElHVHFRR0VMWkp2ZVBvWjlmVThHYmM2QUFNQW9HQ0NxR1NNNDlCQU1DQTBnQQpNRVVDSVFEZnhqa3UwVGV4RHM5TFNzQVFteGdId1doWkRsZDZwTmFERVdKWnVIVEl3d0lnS3pCWS9ZRUJ2NThCCnZDc01ONWQrYUJtRGxuWGRSUE1XaDlWbmJJVXJpVjg9Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-b8n6c, creationTimestamp: '2026-06-01T12:27:00Z'}
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: ['system:serviceaccounts', 'system:serviceaccounts:openshift-machine-config-operator', 'system:authenticated']
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkJEQ0JxZ0lCQURCSU1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14THpBdEJnTlZCQU1NSm5ONQpjM1JsYlRwdWIyUmxPbmR2Y210bGNpMHdMVEV1YjJOd0xteGhZaTVsZUdGdGNHeGxNRmt3RXdZSEtvWkl6ajBDCkFRWUlLb1pJemowREFRY0RRZ0FFVzdsbFQ2bGlsbGJ6YWk4Nmt3V3lrc05WSGpkVlc4VkYzZk0rK3pUL0F6NGcKWStLQWZpQm5LSEJlSFAyS3k2cUtuR0NLOGdVbmdkcmU4Q2NMby9UYnc2QUFNQW9HQ0NxR1NNNDlCQU1DQTBrQQpNRVlDSVFEdHM2NEFTNGc4Mk80cE1LYmRuNDc4TUpqek1iZmhBZHk3ZDBPWGZReW82QUloQUk4QlZXRlUxSVY5Ck1pQ3RSYXQzUkxvWnk1Q3RBcjgyTTVybWlhNnorSU9rCi0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-worker-0-0, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  spec:
    bootMACAddress: 52:54:00:a0:00:20
    consumerRef: {apiVersion: machine.openshift.io/v1beta1, kind: Machine, name: ocp-worker-0-0, namespace: openshift-machine-api}
  status:
    provisioning: {state: provisioned}
    operationHistory:
      provision: {start: '2026-06-01T12:00:00Z', end: '2026-06-01T12:10:00Z'}
    hardware:
      hostname: worker-0-0
      nics:
      - {mac: '52:54:00:a0:00:20', ip: 192.0.2.20}
      - {mac: '52:54:00:a0:00:20', ip: '2001:db8:1::20'}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata: {name: ocp-worker-0-0, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    phase: Provisioned
    addresses:
    - {type: InternalIP, address: 192.0.2.20}
    - {type: InternalIP, address: '2001:db8:1::20'}
    - {type: InternalDNS, address: worker-0-0}
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-worker-0-1, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  spec:
    bootMACAddress: 52:54:00:a0:00:21
    consumerRef: {apiVersion: machine.openshift.io/v1beta1, kind: Machine, name: ocp-worker-0-1, namespace: openshift-machine-api}
  status:
    provisioning: {state: provisioned}
    operationHistory:
      provision: {start: '2026-06-01T12:00:00Z', end: '2026-06-01T12:10:00Z'}
    hardware:
      hostname: worker-0-1
      nics:
      - {mac: '52:54:00:a0:00:21', ip: 192.0.2.21}
      - {mac: '52:54:00:a0:00:21', ip: '2001:db8:1::21'}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata: {name: ocp-worker-0-1, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    phase: Provisioned
    addresses:
    - {type: InternalIP, address: 192.0.2.21}
    - {type: InternalIP, address: '2001:db8:1::21'}
    - {type: InternalDNS, address: worker-0-1}
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-master-0-0, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  spec:
    bootMACAddress: 52:54:00:a0:00:11
    consumerRef: {apiVersion: machine.openshift.io/v1beta1, kind: Machine, name: ocp-master-0-0, namespace: openshift-machine-api}
  status:
    provisioning: {state: provisioned}
    operationHistory:
      provision: {start: '2026-06-01T11:10:00Z', end: '2026-06-01T11:20:00Z'}
    hardware:
      hostname: master-0-0.ocp.lab.example
      nics:
      - {mac: '52:54:00:a0:00:11', ip: 192.0.2.11}
      - {mac: '52:54:00:a0:00:11', ip: '2001:db8:1::11'}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata: {name: ocp-master-0-0, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    phase: Running
    addresses:
    - {type: InternalIP, address: 192.0.2.11}
    - {type: InternalIP, address: '2001:db8:1::11'}
    - {type: InternalDNS, address: master-0-0.ocp.lab.example}
    nodeRef: {kind: Node, name: master-0-0.ocp.lab.example}
- apiVersion: v1
  kind: Node
  metadata: {name: master-0-0.ocp.lab.example, creationTimestamp: '2026-06-01T11:25:00Z'}
  status:
    addresses:
    - {type: InternalIP, address: 192.0.2.11}
    - {type: InternalIP, address: '2001:db8:1::11'}
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: '2026-06-01T12:30:00Z', lastTransitionTime: '2026-06-01T11:25:00Z'}
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-master-0-1, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  spec:
    bootMACAddress: 52:54:00:a0:00:12
    consumerRef: {apiVersion: machine.openshift.io/v1beta1, kind: Machine, name: ocp-master-0-1, namespace: openshift-machine-api}
  status:
    provisioning: {state: provisioned}
    operationHistory:
      provision: {start: '2026-06-01T11:10:00Z', end: '2026-06-01T11:20:00Z'}
    hardware:
      hostname: master-0-1.ocp.lab.example
      nics:
      - {mac: '52:54:00:a0:00:12', ip: 192.0.2.12}
      - {mac: '52:54:00:a0:00:12', ip: '2001:db8:1::12'}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata: {name: ocp-master-0-1, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    phase: Running
    addresses:
    - {type: InternalIP, address: 192.0.2.12}
    - {type: InternalIP, address: '2001:db8:1::12'}
    - {type: InternalDNS, address: master-0-1.ocp.lab.example}
    nodeRef: {kind: Node, name: master-0-1.ocp.lab.example}
- apiVersion: v1
  kind: Node
  metadata: {name: master-0-1.ocp.lab.example, creationTimestamp: '2026-06-01T11:25:00Z'}
  status:
    addresses:
    - {type: InternalIP, address: 192.0.2.12}
    - {type: InternalIP, address: '2001:db8:1::12'}
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: '2026-06-01T12:30:00Z', lastTransitionTime: '2026-06-01T11:25:00Z'}
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-master-0-2, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  spec:
    bootMACAddress: 52:54:00:a0:00:13
    consumerRef: {apiVersion: machine.openshift.io/v1beta1, kind: Machine, name: ocp-master-0-2, namespace: openshift-machine-api}
  status:
    provisioning: {state: provisioned}
    operationHistory:
      provision: {start: '2026-06-01T11:10:00Z', end: '2026-06-01T11:20:00Z'}
    hardware:
      hostname: master-0-2.ocp.lab.example
      nics:
      - {mac: '52:54:00:a0:00:13', ip: 192.0.2.13}
      - {mac: '52:54:00:a0:00:13', ip: '2001:db8:1::13'}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata: {name: ocp-master-0-2, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    phase: Running
    addresses:
    - {type: InternalIP, address: 192.0.2.13}
    - {type: InternalIP, address: '2001:db8:1::13'}
    - {type: InternalDNS, address: master-0-2.ocp.lab.example}
    nodeRef: {kind: Node, name: master-0-2.ocp.lab.example}
- apiVersion: v1
  kind: Node
  metadata: {name: master-0-2.ocp.lab.example, creationTimestamp: '2026-06-01T11:25:00Z'}
  status:
    addresses:
    - {type: InternalIP, address: 192.0.2.13}
    - {type: InternalIP, address: '2001:db8:1::13'}
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: '2026-06-01T12:30:00Z', lastTransitionTime: '2026-06-01T11:25:00Z'}
- apiVersion: config.openshift.io/v1
  kind: DNS
  metadata: {name: cluster, creationTimestamp: '2026-06-01T11:00:00Z'}
  spec: {baseDomain: ocp.lab.example}
- apiVersion: config.openshift.io/v1
  kind: Infrastructure
  metadata: {name: cluster, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    platformStatus:
      type: BareMetal
      baremetal:
        apiServerInternalIPs: [192.0.2.5, '2001:db8:1::5']
        ingressIPs: [192.0.2.10, '2001:db8:1::10']
        machineNetworks: [192.0.2.0/24, '2001:db8:1::/64']
