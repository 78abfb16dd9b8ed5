groups:
  - name: metal-csr-approver
    rules:
      - alert: KubeletCSRHeld
        expr: max by (namespace, kind, reason) (metal_csr_approver_held_requests) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A kubelet's {{ $labels.kind }} request is held for {{ $labels.reason }}.
          description: Run `metal-csr-approver approve --dry-run` for the request, the evidence and the remedy.
      - alert: KubeletCSRHoldOverridden
        expr: sum by (namespace, kind) (increase(metal_csr_approver_overridden_holds_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: Someone approved a {{ $labels.kind }} request that was held.
          description: The HoldOverridden Event in namespace default names the request and its approver.
      - alert: KubeletCSRApproverNotApproving
        expr: max by (namespace) (metal_csr_approver_synced * metal_csr_approver_leader) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of metal-csr-approver is both leader and synced.
          description: Its log and /readyz name the permission or the server that is missing.
      - alert: KubeletCSRApproverCannotWrite
        expr: sum by (namespace) (rate(metal_csr_approver_api_errors_total{verb=~"create|patch|update"}[5m])) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: metal-csr-approver cannot write approvals, admission records, Events or its Lease.
          description: Its log has the API server's response under "API call failed".
      - alert: KubeletCSRApprovalFailing
        expr: max by (namespace) (metal_csr_approver_failing_approvals) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A request passes every rule, and its approval cannot be written.
          description: The log and the CSR's ApprovalFailed Event have the API server's cause.
      - alert: KubeletCSRApproverPolicyInvalid
        expr: min by (namespace) (metal_csr_approver_policy_valid) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The policy file of metal-csr-approver is invalid, so the last valid policy stays in effect.
          description: Its log and `metal-csr-approver policy check` name the error. A pod that restarts now fails to start.
      - alert: KubeletCSRApproverAbsent
        expr: absent(metal_csr_approver_synced)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No replica of metal-csr-approver reports metrics.
          description: Check its pods. Meanwhile `metal-csr-approver approve` can approve requests from a workstation.
