apiVersion: v2
name: metal-csr-approver
description: Approves kubelet CSRs on bare metal by checking them against host inventory, and explains the rest
type: application
version: 0.2.0
appVersion: 0.2.0
