//! The systemd unit's command line, with the documented kubeconfig.

use std::fs;

use fixtures::*;

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn the_unit_approves_with_the_documented_kubeconfig_and_history_shows_it() {
    let cluster = TestCluster::start_openshift();
    let _manager = cluster.start_signer(&[
        "--controllers=serviceaccount-token-controller",
        "--service-account-private-key-file=server.key",
    ]);
    let directory = cluster.directory.path().display().to_string();
    let page = fs::read_to_string(format!("{ROOT}/docs/deploy.md")).unwrap();
    let page = page
        .split("\n## ")
        .find(|section| section.starts_with("Run on the hypervisor"))
        .unwrap();
    let script = (page
        .split("```")
        .find_map(|block| block.strip_prefix("sh\n"))
        .unwrap())
    .replace("SERVER_URL", &cluster.url)
    .replace("approver.kubeconfig", &format!("{directory}/kubeconfig"))
    .replace("approver-environment", &format!("{directory}/environment"))
    .replace("approver-policy.yaml", &format!("{directory}/policy.yaml"));
    let scale_down = r#"{"spec": {"replicas": 0}}"#;
    cluster.run_kubectl(&[
        "patch",
        "deployment",
        SERVICE_ACCOUNT,
        "-n",
        SERVICE_ACCOUNT,
        "--patch",
        scale_down,
    ]);
    let output = cluster.run_shell(&format!("set -e; cd '{ROOT}'; {script}"));
    assert_eq!(output.code, 0, "{output:?}");
    let can_read_secrets = format!(
        "kubectl --kubeconfig {directory}/kubeconfig auth can-i get secrets -n {SERVICE_ACCOUNT}"
    );
    assert_eq!(cluster.run_shell(&can_read_secrets).stdout, "no\n");

    let environment = fs::read_to_string(cluster.get_path("environment")).unwrap();
    let inventory_flags = environment.trim_end().strip_prefix("EXTRA_ARGS=").unwrap();
    assert_eq!(
        inventory_flags,
        format!("--inventory-namespace {NAMESPACE}")
    );
    let unit = fs::read_to_string(format!("{ROOT}/systemd/metal-csr-approver.service")).unwrap();
    let arguments = (unit
        .lines()
        .find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/metal-csr-approver "))
        .unwrap())
    .replace("${CREDENTIALS_DIRECTORY}", &directory)
    .replace("/etc/metal-csr-approver", &directory)
    .replace(
        "$EXTRA_ARGS",
        &format!("{inventory_flags} --listen 127.0.0.1:{}", find_free_port()),
    );
    let hosts = [0, 1].map(HostFixture::new_recent);
    cluster.create_objects(hosts.iter().flat_map(HostFixture::build_ipi_objects));
    let _controller = Process::start(build_command(&arguments.split(' ').collect::<Vec<_>>()));
    let csr = cluster.submit_csr(build_client_csr("worker-0"));
    cluster.wait_for_approval(&csr);

    assert_history_shows_admission(&cluster, &hosts[0], &csr);

    let is_accepted =
        |kubeconfig: &str| run_cli(&["history", "--kubeconfig", kubeconfig]).code == 0;
    let pod_kubeconfig = cluster.create_approver_kubeconfig();
    let revocation = page
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\n"))
        .last()
        .unwrap();
    assert_eq!(cluster.run_shell(revocation).code, 0);
    wait_until("the token is rejected", || {
        !is_accepted(&format!("{directory}/kubeconfig"))
    });
    assert!(is_accepted(&pod_kubeconfig));
}

/// `worker-1` must exist, and have no admission.
fn assert_history_shows_admission(cluster: &TestCluster, host: &HostFixture, csr: &str) {
    let list_csrs = |args: &[&str]| {
        let hosts = cluster
            .run_cli(&[&["history", "-o", "json"], args].concat())
            .parse_json()["hosts"]
            .take();
        hosts
            .as_array()
            .unwrap()
            .iter()
            .map(|host| {
                host["entries"][0]["csr"]
                    .as_str()
                    .unwrap_or("none")
                    .to_owned()
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(list_csrs(&[host.build_machine().get_name()]), [csr]);
    assert_eq!(list_csrs(&["worker-1"]), [""; 0]);
    host.build_ipi_objects()
        .iter()
        .for_each(|object| cluster.api.delete(object));
    assert_eq!(list_csrs(&["worker-0", "metal-0", "--since", "1h"]), [csr]);
    assert_eq!(list_csrs(&["--since", "1ms"]), [""; 0]);
    cluster
        .run_cli(&["history", "unknown"])
        .assert_error(&["no admission record matches"]);
    cluster.run_kubectl(&[
        "create",
        "configmap",
        "host-invalid",
        "-n",
        "kube-metal-csr-approver",
    ]);
    let output = cluster.run_cli(&["history"]);
    assert!(
        output.code == 0 && output.stdout.contains(csr) && output.stdout.contains("invalid record"),
        "{output:?}"
    );
    let from_dump = "kubectl get configmaps -n kube-metal-csr-approver -o yaml | \
                     metal-csr-approver history --from -";
    assert_eq!(cluster.run_shell(from_dump).stdout, output.stdout);
}
