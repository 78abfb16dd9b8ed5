//! An upgrade from an earlier build and its chart. `scripts/test-upgrade` provides both.

use std::{env, fs, net::Ipv4Addr, path::PathBuf, process::Command};

use fixtures::*;
use serde_json::Value;

use crate::harness::*;

/// Only the policy gives this address to worker-2.
const DECLARED_ADDRESS: &str = "192.0.2.99";

fn read_variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/test-upgrade"))
}

fn build_previous_command(kubeconfig: &str, args: &[&str]) -> Command {
    let mut command = Command::new(read_variable("PREVIOUS_BINARY"));
    command
        .env_clear()
        .args(args)
        .args(["--kubeconfig", kubeconfig]);
    command
}

#[track_caller]
fn run_helm(cluster: &TestCluster, verb: &str, arguments: &str) {
    let output = cluster.run_shell(&format!(
        "helm {verb} metal-csr-approver {arguments} -n metal-csr-approver"
    ));
    assert_eq!(output.code, 0, "{output:?}");
    cluster.wait_for_permission(&format!("list nodes {AS_APPROVER}"), true);
}

/// Writes the installed policy to a file, as the kubelet does for the pod, and returns its path.
fn mount_policy(cluster: &TestCluster) -> String {
    let config_map = cluster
        .api
        .get("/api/v1/namespaces/metal-csr-approver/configmaps/metal-csr-approver");
    cluster.write_file(
        "mounted-policy.yaml",
        config_map["data"]["policy.yaml"].as_str().unwrap(),
    )
}

fn start_previous_controller(cluster: &TestCluster) -> Process {
    let listen = format!("127.0.0.1:{}", find_free_port());
    let args = [
        "run",
        "--leader-elect",
        "--listen",
        &listen,
        "--policy",
        &mount_policy(cluster),
    ];
    Process::start(build_previous_command(
        &cluster.create_approver_kubeconfig(),
        &args,
    ))
}

/// The entries of every host in the output of `history -o json`, which must have no errors.
fn list_history_entries(output: &str) -> Vec<Value> {
    let history: Value = serde_json::from_str(output).unwrap();
    let mut entries = Vec::new();
    for host in history["hosts"].as_array().unwrap() {
        assert!(
            host["errors"].as_array().is_none_or(Vec::is_empty),
            "{host}"
        );
        entries.extend_from_slice(host["entries"].as_array().unwrap());
    }
    entries
}

/// Creates a host credential with the previous build, and returns the path of its kubeconfig.
fn create_previous_credential(cluster: &TestCluster, host: &HostFixture) -> PathBuf {
    let directory = cluster.get_path("credentials");
    let args = [
        "credentials",
        "create",
        &host.hostname,
        "--server",
        &cluster.url,
        "--output-directory",
    ];
    let mut command = build_previous_command(&cluster.get_admin_kubeconfig(), &[]);
    capture_stdout(command.args(args).arg(&directory));
    directory
        .join(NAMESPACE)
        .join(&host.name)
        .join("bootstrap.kubeconfig")
}

#[test]
#[ignore = "needs scripts/test-upgrade"]
fn an_upgrade_and_a_rollback_keep_the_records_the_credentials_the_policy_and_pending_requests() {
    let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into());
    cluster.create_namespace(NAMESPACE);
    let cluster = cluster.into_openshift(&Crds::Own);
    let _manager = cluster.start_signer(&[
        "--controllers=serviceaccount-token-controller",
        "--service-account-private-key-file=server.key",
    ]);
    let hosts = [0, 1, 2, 3].map(HostFixture::new_recent);
    cluster.create_objects(hosts.iter().flat_map(HostFixture::build_ipi_objects));
    let policy =
        format!("# Site policy\nhosts: [{{name: worker-2, addresses: [{DECLARED_ADDRESS}]}}]\n");
    let policy_file = cluster.write_file("policy.yaml", &policy);
    let previous_chart = read_variable("PREVIOUS_CHART");
    run_helm(
        &cluster,
        "install",
        &format!("'{previous_chart}' --create-namespace --set-file policy={policy_file}"),
    );
    let read_previous_history = || {
        let mut command =
            build_previous_command(&cluster.get_admin_kubeconfig(), &["history", "-o", "json"]);
        list_history_entries(&capture_stdout(&mut command))
    };

    // The previous build admits worker-0. Once its CSR is deleted, only the record has the claim.
    let host_kubeconfig = create_previous_credential(&cluster, &hosts[1]);
    let mut previous_controller = start_previous_controller(&cluster);
    cluster.wait_for_approval(&cluster.submit_csr(hosts[0].build_client_csr()));
    cluster.api.delete(&hosts[0].build_client_csr());
    let previous_entries = read_previous_history();
    assert_eq!(previous_entries.len(), 1);
    previous_controller.send_signal("TERM");
    assert_eq!(previous_controller.wait_for_exit(), 0);

    let own_credential_csr = build_unsubmitted_csr(&hosts[1].fqdn);
    let csr_file = cluster.write_file("csr.json", own_credential_csr.to_string());
    let host_kubeconfig = host_kubeconfig.to_str().unwrap();
    cluster.run_kubectl(&[
        "--kubeconfig",
        host_kubeconfig,
        "create",
        "--raw",
        CSR_PATH,
        "-f",
        &csr_file,
    ]);
    let shared_credential_csr = cluster.submit_csr(hosts[1].build_client_csr());
    let second_name_csr = cluster.submit_csr(build_client_csr(&hosts[0].hostname));
    let serving_csr = cluster.submit_csr(build_serving_csr(
        &hosts[2].fqdn,
        &[&hosts[2].fqdn, DECLARED_ADDRESS],
    ));

    run_helm(
        &cluster,
        "upgrade",
        &format!("'{ROOT}/chart' --reset-then-reuse-values"),
    );
    assert_eq!(fs::read_to_string(mount_policy(&cluster)).unwrap(), policy);
    let mut controller =
        cluster.start_controller(&["--leader-elect", "--policy", &mount_policy(&cluster)]);
    cluster.wait_for_approval(own_credential_csr.get_name());
    cluster.wait_for_approval(&serving_csr);
    controller.wait_for_hold(&shared_credential_csr, "WrongRequestor");
    controller.wait_for_hold(&second_name_csr, "HostAlreadyClaimed");
    let entries = list_history_entries(&cluster.run_cli(&["history", "-o", "json"]).stdout);
    assert_eq!(entries.len(), 2, "{entries:?}");
    assert!(entries.contains(&previous_entries[0]), "{entries:?}");
    controller.process.send_signal("TERM");
    assert_eq!(controller.process.wait_for_exit(), 0);

    run_helm(&cluster, "rollback", "1");
    let _previous_controller = start_previous_controller(&cluster);
    assert_eq!(read_previous_history().len(), 2);
    cluster.wait_for_approval(&cluster.submit_csr(hosts[3].build_client_csr()));
    assert!(!cluster.is_approved(&shared_credential_csr) && !cluster.is_approved(&second_name_csr));
}
