# Adds to stalled-lab.yaml: a worker whose IPv6 lease inspection never saw, one that has sent no CSR, and an unknown node.
apiVersion: v1
kind: List
items:
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-h2v9p, creationTimestamp: '2026-06-01T12:14:00Z'}
  spec:
    signerName: kubernetes.io/kubelet-serving
    username: system:node:worker-0-2.ocp.lab.example
    groups: ['system:nodes', 'system:authenticated']
    usages: [digital signature, server auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlJQlV6Q0IrZ0lCQURCSU1SVXdFd1lEVlFRS0RBeHplWE4wWlcwNmJtOWtaWE14THpBdEJnTlZCQU1NSm5ONQpjM1JsYlRwdWIyUmxPbmR2Y210bGNpMHdMVEl1YjJOd0xteGhZaTVsZUdGdGNHeGxNRmt3RXdZSEtvWkl6ajBDCkFRWUlLb1pJemowREFRY0RRZ0FFLzhjcHRSRGthQU5IMVNvUk4xenRZYWJ4R1RwekVVd1l1dTlINm9OS2ljZG4KajNVcU9MamFQVldQYXhsMlNrUXR6MDlRaE9LT1NRbVp1ME1wMlpza1NxQlFNRTRHQ1NxR1NJYjNEUUVKRGpGQgpNRDh3UFFZRFZSMFJCRFl3TklJYWQyOXlhMlZ5TFRBdE1pNXZZM0F1YkdGaUxtVjRZVzF3YkdXSEJNQUFBaGFICkVDQUJEYmdBQVFBQUFBQUFBQUFBQUNJd0NnWUlLb1pJemowRUF3SURTQUF3UlFJZ0NDVldDaFlhaTI3TVFMc0wKYUNLWExweUpIeXlNL0RveSszT0poaFJZSHVBQ0lRQ1ZJNmw3dUttb09sTkQwOWpMYWJjMUh4TjlpZExPZzJydApqcVZ5c1V3NStnPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: csr-x5m4j, creationTimestamp: '2026-06-01T12:20:00Z'}
  spec:
    signerName: kubernetes.io/kube-apiserver-client-kubelet
    username: system:serviceaccount:openshift-machine-config-operator:node-bootstrapper
    groups: ['system:serviceaccounts', 'system:serviceaccounts:openshift-machine-config-operator', 'system:authenticated']
    usages: [digital signature, client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIL01JR21BZ0VBTUVReEZUQVRCZ05WQkFvTURITjVjM1JsYlRwdWIyUmxjekVyTUNrR0ExVUVBd3dpYzNsegpkR1Z0T201dlpHVTZiR0Z3ZEc5d0xtOWpjQzVzWVdJdVpYaGhiWEJzWlRCWk1CTUdCeXFHU000OUFnRUdDQ3FHClNNNDlBd0VIQTBJQUJQOUlSYkxYRHVraWpzNy9KNWFiK0RYN1ljdEZpcFNvN0xrSTkvTDdUVTZ0VU03dEdUYzMKQ1dyaVFXYTExeHRacGw4NWxLUWczcHVreTY5NmxJTmlzd21nQURBS0JnZ3Foa2pPUFFRREFnTklBREJGQWlBVgpJLy9UV3BQdzlDQXZGZC92YUQ2bWdGaVNjRmJ0THk4Z3NVU0hOQi8rT2dJaEFOc21hOXh4V3ZiN294M3VRQzl3ClBDLzVhdGxzalEwdk5Pa1hoSENmMGpXOQotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-worker-0-2, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  spec:
    bootMACAddress: 52:54:00:a0:00:22
    consumerRef: {apiVersion: machine.openshift.io/v1beta1, kind: Machine, name: ocp-worker-0-2, namespace: openshift-machine-api}
  status:
    provisioning: {state: provisioned}
    operationHistory:
      provision: {start: '2026-06-01T12:00:00Z', end: '2026-06-01T12:10:00Z'}
    hardware:
      hostname: worker-0-2
      nics:
      - {mac: '52:54:00:a0:00:22', ip: 192.0.2.22}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata: {name: ocp-worker-0-2, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    phase: Running
    addresses:
    - {type: InternalIP, address: 192.0.2.22}
    - {type: InternalDNS, address: worker-0-2}
    nodeRef: {kind: Node, name: worker-0-2.ocp.lab.example}
- apiVersion: v1
  kind: Node
  metadata: {name: worker-0-2.ocp.lab.example, creationTimestamp: '2026-06-01T12:13:00Z'}
  status:
    addresses:
    - {type: InternalIP, address: 192.0.2.22}
    - {type: InternalIP, address: '2001:db8:1::22'}
    conditions:
    - {type: Ready, status: 'True', lastHeartbeatTime: '2026-06-01T12:30:00Z', lastTransitionTime: '2026-06-01T12:13:00Z'}
- apiVersion: metal3.io/v1alpha1
  kind: BareMetalHost
  metadata: {name: openshift-worker-0-3, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  spec:
    bootMACAddress: 52:54:00:a0:00:23
    consumerRef: {apiVersion: machine.openshift.io/v1beta1, kind: Machine, name: ocp-worker-0-3, namespace: openshift-machine-api}
  status:
    provisioning: {state: provisioned}
    operationHistory:
      provision: {start: '2026-06-01T12:00:00Z', end: '2026-06-01T12:10:00Z'}
    hardware:
      hostname: localhost.localdomain
      nics:
      - {mac: '52:54:00:a0:00:23', ip: 192.0.2.23}
      - {mac: '52:54:00:a0:00:23', ip: '2001:db8:1::23'}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata: {name: ocp-worker-0-3, namespace: openshift-machine-api, creationTimestamp: '2026-06-01T11:00:00Z'}
  status:
    phase: Provisioned
    addresses:
    - {type: InternalIP, address: 192.0.2.23}
    - {type: InternalIP, address: '2001:db8:1::23'}
    - {type: InternalDNS, address: localhost.localdomain}
