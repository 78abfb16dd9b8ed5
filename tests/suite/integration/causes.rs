//! The causes of `diagnose` that depend on what the API server and kube-controller-manager do.

use fixtures::*;
use rules::model::admission_record::RECORD_NAMESPACE;
use serde_json::{Value, json};

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn causes_outside_the_policy_are_found_in_a_cluster() {
    TestCluster::start_openshift().run_cases(&[
        the_suggested_binding_has_a_stalled_renewal_approved,
        a_denial_and_a_network_plugins_csr_are_read,
        a_refused_approval_has_the_servers_message,
        // The namespace cannot be restored.
        a_terminating_records_namespace_is_a_cause,
    ]);
}

fn find_cause(cluster: &TestCluster, code: &str) -> Option<Value> {
    let report = cluster
        .run_shell("metal-csr-approver diagnose --controller none -o json")
        .parse_json();
    report["causes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|cause| cause["code"] == code)
        .cloned()
}

#[track_caller]
fn wait_for_cause(cluster: &TestCluster, code: &str) -> Value {
    let mut cause = None;
    wait_until(&format!("the diagnosis has {code}"), || {
        cause = find_cause(cluster, code);
        cause.is_some()
    });
    cause.unwrap()
}

fn the_suggested_binding_has_a_stalled_renewal_approved(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    let build_renewal = || build_renewal_csr(&host.fqdn, &host.fqdn);
    cluster.write_to_etcd(&[
        host.build_node(),
        with_creation_time(build_renewal(), minutes_ago(1)),
    ]);
    let cause = wait_for_cause(cluster, "RenewalNotApproved");
    assert_eq!(
        cluster
            .run_shell(cause["commands"][0].as_str().unwrap())
            .code,
        0,
        "{cause}"
    );
    let permission = "create csr --subresource selfnodeclient --as user --as-group system:nodes";
    cluster.wait_for_permission(permission, true);

    let _manager =
        cluster.start_signer(&["--controllers=certificatesigningrequest-approving-controller"]);
    cluster.wait_for_approval(&cluster.submit_csr(build_renewal()));
    assert_eq!(find_cause(cluster, "RenewalNotApproved"), None);
}

fn a_denial_and_a_network_plugins_csr_are_read(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    let node = host
        .build_node()
        .with_field("status.conditions.0.status", "False");
    let plugin_csr = with_creation_time(build_plugin_csr(&host.fqdn), minutes_ago(1));
    cluster.write_to_etcd(&[host.build_ipi_objects(), vec![node, plugin_csr]].concat());
    cluster.run_kubectl(&[
        "certificate",
        "deny",
        &cluster.submit_csr(host.build_serving_csr()),
    ]);
    let evidence = wait_for_cause(cluster, "Denied")["evidence"].to_string();
    assert!(
        evidence.contains("kubectl certificate deny") && evidence.contains("would approve"),
        "{evidence}"
    );
    wait_for_cause(cluster, "NetworkPluginCsrPending");
}

fn a_refused_approval_has_the_servers_message(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    let quota = json!({
        "apiVersion": "v1", "kind": "ResourceQuota",
        "metadata": {"name": "full", "namespace": RECORD_NAMESPACE},
        "spec": {"hard": {"configmaps": "0"}},
        "status": {"hard": {"configmaps": "0"}, "used": {"configmaps": "0"}},
    });
    cluster.create_objects([quota.clone()]);
    let probe = format!("kubectl create configmap probe -n {RECORD_NAMESPACE} --dry-run=server");
    wait_until("the quota is enforced", || {
        cluster.run_shell(&probe).stderr.contains("exceeded quota")
    });
    cluster.write_to_etcd(&host.build_ipi_objects());
    let _controller = cluster.start_controller(&[]);
    let csr_name = cluster.submit_csr(host.build_client_csr());

    let cause = wait_for_cause(cluster, "ApprovalFailed");
    assert!(
        cause["evidence"]
            .as_str()
            .unwrap()
            .contains("exceeded quota"),
        "{cause}"
    );
    assert!(
        cluster
            .run_shell(cause["commands"][0].as_str().unwrap())
            .stdout
            .contains(&csr_name)
    );
    // The shipped role may not list Events.
    let output = cluster.run_cli(&["diagnose"]);
    assert!(
        output.code == 0 && output.stdout.contains("nobody has approved"),
        "{output:?}"
    );

    cluster.api.delete(&quota);
    cluster.wait_for_approval(&csr_name);
    assert_eq!(find_cause(cluster, "ApprovalFailed"), None);
}

fn a_terminating_records_namespace_is_a_cause(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    cluster.write_to_etcd(&host.build_ipi_objects());
    cluster.submit_csr(host.build_client_csr());
    // No namespace controller runs, so it stays terminating.
    cluster.run_kubectl(&["delete", "namespace", RECORD_NAMESPACE, "--wait=false"]);
    let cause = wait_for_cause(cluster, "ApprovalFailed");
    assert!(
        cause["evidence"]
            .as_str()
            .unwrap()
            .contains("is terminating"),
        "{cause}"
    );
}
