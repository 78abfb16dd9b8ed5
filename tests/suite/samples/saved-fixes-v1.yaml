apiVersion: v1
kind: ConfigMap
metadata:
  name: saved-fixes
  namespace: kube-metal-csr-approver
data:
  formatVersion: "1"
  inventory: '{"clusterNames":["lab"],"confirmedAt":"2026-06-01T12:20:00Z","confirmedBy":"admin","namespaces":["metal3"],"remote":false}'
  fix-1: '{"confirmedAt":"2026-06-01T12:20:05Z","confirmedBy":"admin","domain":"dhcp.lab.example","type":"domain"}'
  fix-2: '{"confirmedAt":"2026-06-01T12:20:10Z","confirmedBy":"admin","range":"192.0.2.90-192.0.2.99","type":"addressRange"}'
  fix-4: '{"confirmedAt":"2026-06-01T12:20:15Z","confirmedBy":null,"joinUntil":"2026-06-01T13:20:00Z","name":"edge-0","type":"host"}'
  fix-5: '{"confirmedAt":"2026-06-01T12:20:20Z","confirmedBy":"admin","type":"trustRegisteredNodes"}'
  fix-10: '{"addresses":["192.0.2.80"],"confirmedAt":"2026-06-01T12:30:00Z","confirmedBy":"admin","name":"edge-0","names":["edge-alias"],"type":"host"}'
