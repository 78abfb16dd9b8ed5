//! `approve --wait`.

use rules::model::resource::Kind;
use serde_json::json;

use crate::{fixtures::*, harness::*};

fn build_reporting_node(host: &HostFixture) -> serde_json::Value {
    host.build_node().with_field("status.conditions.0.lastHeartbeatTime", minutes_ago(0))
}

#[test]
#[ignore = "needs an API server"]
fn it_ends_only_when_every_machine_has_a_serving_node() {
    let (mut cluster, [master, worker]) = (TestCluster::start_openshift(), [0, 1].map(HostFixture::new_recent));
    cluster.write_to_etcd(&[master.build_ipi_objects(), vec![build_reporting_node(&master)]].concat());
    let unbound_machine = worker.build_machine().with_field("status.addresses", json!([]));
    cluster.create_objects([unbound_machine.clone()]);

    let kubeconfig = cluster.create_approver_kubeconfig();
    cluster.server.kill();
    let mut wait =
        Process::start(build_command(&["approve", "--wait", "--controller=none", "--kubeconfig", &kubeconfig]));
    wait.wait_for_log("cannot reach the API server");
    cluster.server.restart();
    cluster.wait_until_ready();
    wait.wait_for_log("ocp-metal-1 (NotProvisioned)");

    cluster.create_objects([worker.build_consumed_host(&unbound_machine), worker.build_client_csr()]);
    wait.wait_for_log("metal-1 (Admitted)");
    cluster.create_objects([build_reporting_node(&worker)]);
    wait.wait_for_log("metal-1 (Joined)");
    cluster.create_objects([worker.build_serving_csr()]);
    wait.wait_for_log("metal-1 (Serving)");
    assert_eq!(wait.get_exit_code(), None, "the certificate is not issued yet");
    let _signer = cluster.start_signer(&[]);
    assert_eq!(wait.wait_for_exit(), 0);
    assert!(wait.read_log().contains("2 of 2"), "{}", wait.read_log());
}

#[test]
#[ignore = "needs an API server"]
fn a_timeout_reports_which_hosts_are_missing_and_why() {
    let cluster = TestCluster::start_openshift();
    let [stale, without_csr, held] =
        [0, 1, 2].map(|number| HostFixture { provision_start: minutes_ago(5000), ..HostFixture::new(number) });
    cluster.write_to_etcd(
        &[
            stale.build_ipi_objects(),
            without_csr.build_ipi_objects(),
            held.build_ipi_objects(),
            vec![stale.build_node()],
        ]
        .concat(),
    );
    cluster.submit_csr(held.build_client_csr());
    let expected = ["0 of 4", "metal-0 (Joined)", "metal-1 (Waiting)", "metal-2 (Held)", "JoinWindowClosed"];
    let run_wait = || cluster.run_cli(&["approve", "--wait", "--timeout", "3s", "--expect", "4"]);
    assert_eq!(repeat_until_output(&expected, run_wait).code, 1);
}

#[test]
#[ignore = "needs an API server"]
fn it_waits_for_the_machines_that_this_clusters_owners_have_yet_to_create() {
    let cluster = TestCluster::start_openshift();
    cluster.install_crds(&Crds::Own, &[Kind::ClusterApiMachine]);
    let cluster_api_label = "cluster.x-k8s.io/cluster-name";
    for (kind, group, version, label) in [
        ("MachineSet", "machine.openshift.io", "v1beta1", "machine.openshift.io/cluster-api-cluster"),
        ("MachineSet", "cluster.x-k8s.io", "v1beta1", cluster_api_label),
        ("KubeadmControlPlane", "controlplane.cluster.x-k8s.io", "v1beta2", cluster_api_label),
    ] {
        let plural = kind.to_lowercase() + "s";
        cluster.api.create(&build_schemaless_crd(kind, &plural, group, version, true));
        wait_until("the CRD is served", || cluster.api.try_get(&format!("/apis/{group}/{version}/{plural}")).is_some());
        cluster.create_objects([("red", "red", 1), ("red-full", "red", 3), ("blue", "blue", 1)].map(
            |(name, owner, count)| {
                json!({
                    "apiVersion": format!("{group}/{version}"), "kind": kind,
                    "metadata": {"name": name, "namespace": NAMESPACE, "labels": {label: owner}},
                    "spec": {"replicas": 3}, "status": {"replicas": count},
                })
            },
        ));
    }
    let run_wait = || cluster.run_shell("metal-csr-approver approve --wait --cluster-name red --timeout 3s -o json");
    let output = repeat_until_output(&["has created"], run_wait);
    let report = output.parse_json();
    let messages = report["missing"].as_array().unwrap().iter().map(|missing| missing["why"].as_str().unwrap());
    let owners: Vec<_> = messages.filter_map(|why| why.strip_suffix(" has created 1 of its 3 Machines.")).collect();
    assert_eq!(owners, ["MachineSet red", "MachineSet red", "KubeadmControlPlane red"], "{output:?}");
}
