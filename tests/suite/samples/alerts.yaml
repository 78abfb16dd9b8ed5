rule_files: [../../../chart/alerts.yaml]
tests:
  - name: a leader and a standby
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="a"}
        values: 1x30
      - series: metal_csr_approver_synced{pod="b"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="b"}
        values: 0x30
      - series: metal_csr_approver_policy_valid{pod="a"}
        values: 1x30
      - series: metal_csr_approver_held_requests{kind="client",reason="NodeExists"}
        values: 1 1 1 0x27
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
  - name: a persistent hold
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="a"}
        values: 1x30
      - series: metal_csr_approver_held_requests{kind="client",reason="NodeExists"}
        values: 1x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="KubeletCSRHeld"}', value: 1}]
  - name: an override
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="a"}
        values: 1x30
      - series: metal_csr_approver_overridden_holds_total{kind="client"}
        values: 0 0 0 1x27
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="KubeletCSRHoldOverridden"}', value: 1}]
  - name: a leader that cannot read
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 0x30
      - series: metal_csr_approver_leader{pod="a"}
        values: 1x30
      - series: metal_csr_approver_synced{pod="b"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="b"}
        values: 0x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="KubeletCSRApproverNotApproving"}', value: 1}]
  - name: failing patches
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="a"}
        values: 1x30
      - series: metal_csr_approver_api_errors_total{verb="patch"}
        values: 0+5x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="KubeletCSRApproverCannotWrite"}', value: 1}]
  - name: failing admission record creation
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="a"}
        values: 1x30
      - series: metal_csr_approver_api_errors_total{verb="create"}
        values: 0+5x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="KubeletCSRApproverCannotWrite"}', value: 1}]
  - name: failing Lease renewals
    interval: 1m
    input_series:
      - series: metal_csr_approver_api_errors_total{verb="update"}
        values: 0+5x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname="KubeletCSRApproverCannotWrite", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="KubeletCSRApproverCannotWrite"}', value: 1}]
  - name: one failed create, and failing reads
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="a"}
        values: 1x30
      - series: metal_csr_approver_api_errors_total{verb="create"}
        values: 0 1x29
      - series: metal_csr_approver_api_errors_total{verb="watch"}
        values: 0+5x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
  - name: an invalid policy on one replica, corrected after 20 minutes
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="a"}
        values: 1x30
      - series: metal_csr_approver_policy_valid{pod="a"}
        values: 1x30
      - series: metal_csr_approver_policy_valid{pod="b"}
        values: 0x20 1x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="KubeletCSRApproverPolicyInvalid"}', value: 1}]
  - name: an approval that fails for 20 minutes
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 1x30
      - series: metal_csr_approver_leader{pod="a"}
        values: 1x30
      - series: metal_csr_approver_failing_approvals{pod="a"}
        values: 1x20 0x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="KubeletCSRApprovalFailing"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples: []
  - name: no replica
    interval: 1m
    input_series:
      - series: metal_csr_approver_synced{pod="a"}
        values: 1 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="KubeletCSRApproverAbsent"}', value: 1}]
