# A made-up dual-stack lab that has stalled. DHCP names every host under dhcp.lab.example, inspection saw no DHCPv6
# lease, and inventory has no hardware data for the master.
apiVersion: v1
kind: List
items:
- apiVersion: config.openshift.io/v1
  kind: DNS
  metadata: {name: cluster}
  spec: {baseDomain: ocp.lab.example}
- apiVersion: config.openshift.io/v1
  kind: Infrastructure
  metadata: {name: cluster}
  status:
    platformStatus:
      type: BareMetal
      baremetal:
        apiServerInternalIPs: [192.0.2.5, '2001:db8:1::5']
        ingressIPs: [192.0.2.10, '2001:db8:1::a']
        machineNetworks: [192.0.2.0/24, '2001:db8:1::/64']
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-master-0, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  spec: {externallyProvisioned: true}
  status: {provisioning: {state: externally provisioned}}
- apiVersion: v1
  kind: Node
  metadata: {name: master-0.dhcp.lab.example, creationTimestamp: '2026-06-01T11:20:00Z'}
  status:
    addresses: [{type: InternalIP, address: 192.0.2.100}, {type: InternalIP, address: '2001:db8:1::100'}]
    conditions: [{type: Ready, status: 'True', lastHeartbeatTime: '2026-06-01T12:30:00Z', lastTransitionTime: '2026-06-01T11:21:00Z'}]
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-m7d2k, creationTimestamp: '2026-06-01T12:20:00Z'}
  spec:
    signerName: kubernetes.io/kubelet-serving
    username: system:node:master-0.dhcp.lab.example
    groups: ['system:nodes', 'system:authenticated']
    usages: [digital signature, server auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQlVEQ0IrQUlCQURCSE1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14TGpBc0JnTlZCQU1NSlhONQpjM1JsYlRwdWIyUmxPbTFoYzNSbGNpMHdMbVJvWTNBdWJHRmlMbVY0WVcxd2JHVXdXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVRHUXFoT2xtSnFrWjQvQzBuZi9ZczE5dEs2TFczRUYzWUdvUWF3YTlUNHBjWkoKbVMyaDBRRTJsZ05yZC8xL2dRamlEdEpUb1A1Q1lmOWNMZkRVdm9rWm9FOHdUUVlKS29aSWh2Y05BUWtPTVVBdwpQakE4QmdOVkhSRUVOVEF6Z2hsdFlYTjBaWEl0TUM1a2FHTndMbXhoWWk1bGVHRnRjR3hsaHdUQUFBSmtoeEFnCkFRMjRBQUVBQUFBQUFBQUFBQUVBTUFvR0NDcUdTTTQ5QkFNQ0EwY0FNRVFDSUhUY01ZRG9RdmRMeGtMZFFlTkoKb1FpQ01Gb3JFSXJrQit6WHdLQXVyVVZwQWlCOTAzNXZFbHZGdWMrbjJxRU9pV3BLT3l6Q29zeGJmNzJSbGJWTApHam5Vd3c9PQotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-worker-0, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    provisioning: {state: provisioned}
    operationHistory: {provision: {start: '2026-06-01T12:00:00Z', end: '2026-06-01T12:10:00Z'}}
    hardware: {hostname: worker-0, nics: [{mac: '52:54:00:b0:00:10', ip: 192.0.2.110}]}
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-q8w4n, creationTimestamp: '2026-06-01T12:11:00Z'}
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: ['system:serviceaccounts', 'system:serviceaccounts:openshift-machine-config-operator', 'system:authenticated']
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkF6Q0JxUUlCQURCSE1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14TGpBc0JnTlZCQU1NSlhONQpjM1JsYlRwdWIyUmxPbmR2Y210bGNpMHdMbVJvWTNBdWJHRmlMbVY0WVcxd2JHVXdXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVQyYkl5b3FSczZhbVhYT1RpUmpQVFBReSt4QmpFVHhUNVNwSTVLWWNHaGhwcXIKTzhSay9sSGRpYVVnWkZUMEk3UlQ2RTRid1dvMThTV1FKSkx4dHJBOG9BQXdDZ1lJS29aSXpqMEVBd0lEU1FBdwpSZ0loQUs3LzFqYUFIMWVyYTR2V0VTZEFleXlOaXNQRWFYN3MySFYvQ0FMTHViazlBaUVBelBDSnQ0R3ZXSnFSCmdyZUNVTHlrbDBYRGl1SzM2TGNDMTUra3lyRTJ3S2s9Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-worker-1, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    provisioning: {state: provisioned}
    operationHistory: {provision: {start: '2026-06-01T12:00:00Z', end: '2026-06-01T12:10:00Z'}}
    hardware: {hostname: worker-1, nics: [{mac: '52:54:00:b0:00:11', ip: 192.0.2.111}]}
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-c5j6r, creationTimestamp: '2026-06-01T12:12:00Z'}
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: ['system:serviceaccounts', 'system:serviceaccounts:openshift-machine-config-operator', 'system:authenticated']
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkFqQ0JxUUlCQURCSE1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14TGpBc0JnTlZCQU1NSlhONQpjM1JsYlRwdWIyUmxPbmR2Y210bGNpMHhMbVJvWTNBdWJHRmlMbVY0WVcxd2JHVXdXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVF5RW9WdUVSSGlkWk1BbDlkV0doa0czZG5LcnBDSjR0ZS8vNHNLNEIrOTY5TUEKSWU4ZTMrd0RkbWR1YWFNS0N2YW9YcldIV2JuWlpqRjBvMmpweEZUR29BQXdDZ1lJS29aSXpqMEVBd0lEU0FBdwpSUUlnYVJ0WXllbjBZQmhJcmdsaUxFU0ZuUnJTRVpKSVlSWUcxWDdFek1pQnF0d0NJUURFaXlZdHVxdURWcGs3CjV1NUlBRi94dmhKZGtZMktpSGM2eWkwSkM0Unh3dz09Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-worker-2, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    provisioning: {state: provisioned}
    operationHistory: {provision: {start: '2026-06-01T12:00:00Z', end: '2026-06-01T12:10:00Z'}}
    hardware: {hostname: worker-2, nics: [{mac: '52:54:00:b0:00:12', ip: 192.0.2.112}]}
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-v2l9s, creationTimestamp: '2026-06-01T12:13:00Z'}
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: ['system:serviceaccounts', 'system:serviceaccounts:openshift-machine-config-operator', 'system:authenticated']
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQkF6Q0JxUUlCQURCSE1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14TGpBc0JnTlZCQU1NSlhONQpjM1JsYlRwdWIyUmxPbmR2Y210bGNpMHlMbVJvWTNBdWJHRmlMbVY0WVcxd2JHVXdXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVRHZFUyNjNTNG52UndiTHhSa2c1NEw5SWR1bEQzWXlRSVFVS1pwRC9uS0FyS00KYzAyL2hpUU40MHdXczNCOUhiRkpVT0tNaWhqSXgzQmVLR1E1VkFCTW9BQXdDZ1lJS29aSXpqMEVBd0lEU1FBdwpSZ0loQUpoTGM2MEdBVy9NWjl2RzJuRlNaSFNEQXY4ZFpWV2NISEo4a05HWkR1V1JBaUVBK3lGZFdxb3NOSTdYCkZUVGp5L0RyWEVqc09OL2hWZnI1MmlXNHBkSFU5bnc9Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
