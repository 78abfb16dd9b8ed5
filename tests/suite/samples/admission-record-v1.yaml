# An admission record in format version 1. Never edit it: every later release must read it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: host-metal-0-85f8f8a3a0ce85d5
  namespace: kube-metal-csr-approver
  resourceVersion: "412"
  labels:
    metal-csr-approver/admission-record: "true"
data:
  formatVersion: "1"
  host: openshift-machine-api/metal-0
  claim: '{"csr":"csr-9kq2m","csrCreated":"2026-06-01T12:10:50Z","csrUid":"0e6a7ff6-cb68-46ad-89d1-cab5cbedad4a","node":"worker-0","sequence":1}'
  approval-0: '{"csr":"csr-4rv5x","evidence":"Host openshift-machine-api/metal-0: worker-0 matches worker-0 (BareMetalHost metal-0 status.hardware.hostname).","node":"worker-0","publicKey":"sha256:5feceb66ffc86f38d952786c6d696c79c2dbc239dd4e91b46729d73a27fb57e9","requestor":"system:serviceaccount:openshift-machine-config-operator:node-bootstrapper","sequence":0,"time":"2026-06-01T12:10:31Z"}'
  approval-1: '{"csr":"csr-9kq2m","evidence":"Host openshift-machine-api/metal-0: worker-0 matches worker-0 (BareMetalHost metal-0 status.hardware.hostname).","node":"worker-0","publicKey":"sha256:6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b","requestor":"system:serviceaccount:openshift-machine-config-operator:node-bootstrapper","sequence":1,"time":"2026-06-01T12:10:52Z","recovery":{"source":"--recover","user":"system:admin"}}'
