//! `helm install`, `upgrade`, `rollback` and `uninstall` against an API server.

use std::net::Ipv4Addr;

use fixtures::*;
use rules::model::resource::Kind;
use serde_json::json;

use super::{
    DEPLOYMENT_PATH, RECORDS_NAMESPACE, assert_record_is_kept, create_record,
    read_documented_script, run_script,
};
use crate::harness::*;

const PODS_PATH: &str = "/api/v1/namespaces/metal-csr-approver/pods";
const BUDGETS_PATH: &str = "/apis/policy/v1/namespaces/metal-csr-approver/poddisruptionbudgets";

fn start_cluster() -> TestCluster {
    let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into());
    cluster.create_namespace(NAMESPACE);
    cluster
}

/// Runs `helm VERB metal-csr-approver ARGUMENTS` in namespace metal-csr-approver.
#[track_caller]
fn run_helm(cluster: &TestCluster, verb: &str, arguments: &str) -> String {
    run_script(
        cluster,
        &format!("helm {verb} metal-csr-approver {arguments} --namespace metal-csr-approver"),
    )
}

#[test]
#[ignore = "needs an API server"]
fn the_documented_install_labels_its_namespace_and_the_records_outlive_every_release() {
    let cluster = start_cluster();
    let notes = run_script(&cluster, &read_documented_script("--show-only"));
    assert!(
        notes.contains("rollout status") && !notes.contains("WARNING"),
        "{notes}"
    );
    let metadata = &cluster.api.get("/api/v1/namespaces/metal-csr-approver")["metadata"];
    assert_eq!(
        metadata["labels"]["pod-security.kubernetes.io/enforce"],
        "restricted"
    );
    assert_eq!(metadata["annotations"]["openshift.io/node-selector"], "");
    create_record(&cluster.api);

    run_script(
        &cluster,
        "helm install second chart --namespace second --create-namespace",
    );
    for (verb, arguments) in [
        ("upgrade", "chart"),
        ("rollback", "1"),
        ("uninstall", ""),
        ("install", "chart"),
    ] {
        run_helm(&cluster, verb, arguments);
        assert_record_is_kept(&cluster);
    }
    run_helm(&cluster, "uninstall", "");
    run_script(
        &cluster,
        "helm upgrade second chart --namespace second; helm uninstall second --namespace second",
    );
    assert_record_is_kept(&cluster);
}

#[test]
#[ignore = "needs an API server"]
fn install_accepts_an_existing_records_namespace_and_its_notes_fix_an_unlabelled_namespace() {
    let cluster = start_cluster();
    cluster.create_namespace(RECORDS_NAMESPACE);
    create_record(&cluster.api);
    let notes = run_helm(&cluster, "install", "chart --create-namespace");
    let commands: Vec<_> = notes
        .lines()
        .filter(|line| line.contains("kubectl label") || line.contains("kubectl annotate"))
        .collect();
    assert_eq!(commands.len(), 2, "{notes}");
    run_script(&cluster, &commands.join("\n"));
    assert!(!run_helm(&cluster, "upgrade", "chart").contains("WARNING"));
    assert!(
        run_helm(&cluster, "upgrade", "chart --set hostNetwork=true")
            .contains("without apiServer.host")
    );
    run_helm(&cluster, "uninstall", "");
    assert_record_is_kept(&cluster);
}

#[test]
#[ignore = "needs an API server"]
fn the_released_chart_upgrades_with_its_values_and_rolls_back() {
    let cluster = start_cluster();
    let values = "--set 'policy.domains={lab.example},replicas=3'";
    run_helm(
        &cluster,
        "install",
        &format!("tests/suite/samples/released-chart.tgz {values} --create-namespace"),
    );
    run_helm(&cluster, "upgrade", "chart --reuse-values");
    assert_eq!(cluster.api.get(DEPLOYMENT_PATH)["spec"]["replicas"], 3);
    let token = cluster.create_token(SERVICE_ACCOUNT, SERVICE_ACCOUNT);
    create_record(&Api::new(
        &cluster.url,
        Some((&cluster.get_path("ca.crt"), &token)),
    ));
    for (verb, arguments) in [("rollback", "1"), ("upgrade", &format!("chart {values}"))] {
        run_helm(&cluster, verb, arguments);
        assert_record_is_kept(&cluster);
    }
}

#[test]
#[ignore = "needs an API server"]
fn the_documented_policy_change_keeps_a_direct_edit_of_the_config_map() {
    let cluster = start_cluster();
    let config_map_path = "/api/v1/namespaces/metal-csr-approver/configmaps/metal-csr-approver";
    let get_policy = || cluster.api.get(config_map_path)["data"]["policy.yaml"].clone();
    run_helm(
        &cluster,
        "install",
        "chart --create-namespace --set 'policy.domains={lab.example},replicas=3'",
    );
    cluster.api.send(
        "PATCH",
        config_map_path,
        &json!({"data": {"policy.yaml": "approveClient: false\n"}}),
    );

    let policy_file = cluster.get_path("policy.yaml").display().to_string();
    let script =
        read_documented_script("--force-conflicts").replace("installed-policy.yaml", &policy_file);
    run_script(&cluster, &script.replace("\nvi ", "\ntouch "));
    assert_eq!(get_policy(), "approveClient: false\n");
    run_script(
        &cluster,
        &script.replace("\nvi ", "\necho 'joinWindow: 1h' >> "),
    );
    assert_eq!(get_policy(), "approveClient: false\njoinWindow: 1h\n");

    run_script(
        &cluster,
        &read_documented_script("--reset-then-reuse-values --set image"),
    );
    assert_eq!(get_policy(), "approveClient: false\njoinWindow: 1h\n");
    assert_eq!(cluster.api.get(DEPLOYMENT_PATH)["spec"]["replicas"], 3);
}

#[test]
#[ignore = "needs an API server"]
fn one_install_serves_registered_nodes_with_no_inventory_namespace() {
    let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into());
    // A cluster can have an inventory CRD and no inventory.
    cluster.install_crds(&Crds::Own, &[Kind::BareMetalHost]);
    run_script(&cluster, &read_documented_script("trustRegisteredNodes"));
    cluster.wait_for_permission(&format!("list nodes {AS_APPROVER}"), true);
    cluster.wait_for_permission(
        &format!("list baremetalhosts --namespace default {AS_APPROVER}"),
        false,
    );

    let config_map = cluster
        .api
        .get("/api/v1/namespaces/metal-csr-approver/configmaps/metal-csr-approver");
    let policy_file = cluster.write_file(
        "policy.yaml",
        config_map["data"]["policy.yaml"].as_str().unwrap(),
    );
    let deployment = cluster.api.get(DEPLOYMENT_PATH);
    let pod_args = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        .as_array()
        .unwrap();
    let mut args = vec!["--policy", &policy_file];
    args.extend(
        pod_args
            .iter()
            .filter_map(|arg| arg.as_str())
            .filter(|arg| arg.starts_with("--inventory")),
    );
    cluster.create_objects([
        build_node("node-1", minutes_ago(1), &["192.0.2.21"]),
        build_node("node-2", minutes_ago(1), &["192.0.2.22"]),
    ]);
    let controller = cluster.start_controller(&args);
    cluster.wait_for_approval(
        &cluster.submit_csr(build_serving_csr("node-1", &["node-1", "192.0.2.21"])),
    );
    let neighbor_csr = cluster.submit_csr(build_serving_csr("node-2", &["node-2", "192.0.2.21"]));
    controller.wait_for_hold(&neighbor_csr, "AddressOfAnotherNode");
}

/// In place of the scheduler and the kubelet, binds the two pending pods to `node` and marks them
/// Ready.
fn start_pods(cluster: &TestCluster, node: &str) {
    wait_until("both replicas exist", || {
        cluster.api.list_items(PODS_PATH).len() == 2
    });
    for pod in cluster.api.list_items(PODS_PATH) {
        let path = format!("{PODS_PATH}/{}", pod.get_name());
        let binding = json!({"metadata": {"name": pod.get_name()}, "target": {"name": node}});
        cluster
            .api
            .send("POST", &format!("{path}/binding"), &binding);
        let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        cluster
            .api
            .send("PATCH", &format!("{path}/status"), &status);
    }
}

#[test]
#[ignore = "needs an API server"]
fn the_disruption_budget_keeps_one_pod_and_never_blocks_the_only_control_plane_node() {
    let cluster = start_cluster();
    let create_node = |name: &str, role: &str| {
        let metadata =
            json!({"name": name, "labels": {format!("node-role.kubernetes.io/{role}"): ""}});
        cluster
            .api
            .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
    };
    let _manager = cluster.start_signer(&[
        "--controllers=deployment-controller,replicaset-controller,disruption-controller",
    ]);
    create_node("master-0", "master");
    create_node("worker-0", "worker");
    run_helm(&cluster, "install", "chart --create-namespace");
    start_pods(&cluster, "master-0");
    let drain_output = run_script(
        &cluster,
        "kubectl drain master-0 --grace-period 0 --timeout 1m",
    );
    assert_eq!(
        drain_output.matches(" evicted\n").count(),
        2,
        "{drain_output}"
    );

    create_node("master-1", "control-plane");
    run_helm(&cluster, "upgrade", "chart");
    start_pods(&cluster, "master-1");
    wait_until("the budget allows one disruption", || {
        cluster.api.list_items(BUDGETS_PATH)[0]["status"]["disruptionsAllowed"] == 1
    });
    let evict_pod = |pod: &serde_json::Value| {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.get_name()}});
        cluster
            .api
            .call(
                "POST",
                &format!("{PODS_PATH}/{}/eviction", pod.get_name()),
                &eviction,
            )
            .0
    };
    assert_eq!(
        cluster
            .api
            .list_items(PODS_PATH)
            .iter()
            .map(evict_pod)
            .collect::<Vec<_>>(),
        [201, 429]
    );
}
