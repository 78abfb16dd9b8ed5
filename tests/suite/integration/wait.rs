//! `approve --wait`.

use fixtures::*;
use rules::model::resource::Kind;
use serde_json::{Value, json};

use crate::harness::*;

fn build_reporting_node(host: &HostFixture) -> Value {
    host.build_node()
        .with_field("status.conditions.0.lastHeartbeatTime", minutes_ago(0))
}

#[test]
#[ignore = "needs an API server"]
fn it_ends_only_when_every_machine_has_a_serving_node() {
    let (mut cluster, [master, worker]) = (
        TestCluster::start_openshift(),
        [0, 1].map(HostFixture::new_recent),
    );
    cluster.write_to_etcd(
        &[
            master.build_ipi_objects(),
            vec![build_reporting_node(&master)],
        ]
        .concat(),
    );
    let unbound_machine = worker
        .build_machine()
        .with_field("status.addresses", json!([]));
    cluster.create_objects([unbound_machine.clone()]);

    let kubeconfig = cluster.create_approver_kubeconfig();
    cluster.server.kill();
    let mut wait = Process::start(build_command(&[
        "approve",
        "--wait",
        "--controller=none",
        "--kubeconfig",
        &kubeconfig,
    ]));
    wait.wait_for_log("cannot reach the API server");
    cluster.server.restart();
    cluster.wait_until_ready();
    wait.wait_for_log("ocp-metal-1 (NotProvisioned)");

    cluster.create_objects([
        worker.build_consumed_host(&unbound_machine),
        worker.build_client_csr(),
    ]);
    wait.wait_for_log("metal-1 (Admitted)");
    cluster.create_objects([build_reporting_node(&worker)]);
    wait.wait_for_log("metal-1 (Joined)");
    cluster.create_objects([worker.build_serving_csr()]);
    wait.wait_for_log("metal-1 (Serving)");
    assert_eq!(
        wait.get_exit_code(),
        None,
        "the certificate is not issued yet"
    );
    let _signer = cluster.start_signer(&[]);
    assert_eq!(wait.wait_for_exit(), 0);
    assert!(wait.read_log().contains("2 of 2"), "{}", wait.read_log());
}

#[test]
#[ignore = "needs an API server"]
fn a_timeout_reports_which_hosts_are_missing_and_why() {
    let cluster = TestCluster::start_openshift();
    let [stale, without_csr, held] = [0, 1, 2].map(|number| HostFixture {
        provision_start: minutes_ago(5000),
        ..HostFixture::new(number)
    });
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
    let expected = [
        "0 of 4",
        "metal-0 (Joined)",
        "metal-1 (Waiting)",
        "metal-2 (Held)",
        "JoinWindowClosed",
    ];
    let run_wait = || cluster.run_cli(&["approve", "--wait", "--timeout", "3s", "--expect", "4"]);
    assert_eq!(repeat_until_output(&expected, run_wait).code, 1);
}

const CLUSTER_API: &str = "cluster.x-k8s.io/v1beta2";

fn install_owner_crd(cluster: &TestCluster, kind: &str, api_version: &str) {
    let (plural, (group, version)) = (
        kind.to_lowercase() + "s",
        api_version.split_once('/').unwrap(),
    );
    cluster
        .api
        .create(&build_schemaless_crd(kind, &plural, group, version, true));
    wait_until("the CRD is served", || {
        cluster
            .api
            .try_get(&format!("/apis/{api_version}/{plural}"))
            .is_some()
    });
}

fn build_owner(kind: &str, api_version: &str, name: &str, replica_count: u8) -> Value {
    json!({
        "apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"replicas": replica_count},
        "status": {"replicas": replica_count, "upToDateReplicas": replica_count, "observedGeneration": 1},
    })
}

fn start_wait(cluster: &TestCluster, args: &[&str]) -> Process {
    let kubeconfig = cluster.get_admin_kubeconfig();
    Process::start(build_command(
        &[&["approve", "--wait", "--kubeconfig", &kubeconfig], args].concat(),
    ))
}

#[test]
#[ignore = "needs an API server"]
fn it_waits_for_the_machines_that_this_clusters_owners_have_yet_to_create() {
    let cluster = TestCluster::start_openshift();
    cluster.install_crds(&Crds::Own, &[Kind::ClusterApiMachine]);
    let cluster_api_label = "cluster.x-k8s.io/cluster-name";
    for (kind, api_version, label) in [
        (
            "MachineSet",
            "machine.openshift.io/v1beta1",
            "machine.openshift.io/cluster-api-cluster",
        ),
        ("MachineSet", "cluster.x-k8s.io/v1beta1", cluster_api_label),
        (
            "KubeadmControlPlane",
            "controlplane.cluster.x-k8s.io/v1beta2",
            cluster_api_label,
        ),
    ] {
        install_owner_crd(&cluster, kind, api_version);
        cluster.create_objects(
            [
                ("red", "red", 3),
                ("red-empty", "red", 0),
                ("blue", "blue", 3),
            ]
            .map(|(name, cluster_name, count)| {
                build_owner(kind, api_version, name, count)
                    .with_field("metadata.labels", json!({label: cluster_name}))
            }),
        );
    }
    let reference = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": "red", "uid": "1"});
    let machine = HostFixture::new_recent(0)
        .build_machine()
        .with_field("metadata.ownerReferences", [reference]);
    cluster.create_objects([machine]);

    let run_wait = || {
        cluster
            .run_shell("metal-csr-approver approve --wait --cluster-name red --timeout 3s -o json")
    };
    let output = repeat_until_output(&["has created"], run_wait);
    let report = output.parse_json();
    let messages = report["missing"]
        .as_array()
        .unwrap()
        .iter()
        .map(|missing| missing["why"].as_str().unwrap());
    let owners: Vec<_> = messages
        .filter_map(|why| why.strip_suffix(" of its 3 Machines."))
        .collect();
    let expected = [
        "MachineSet red has created 1",
        "KubeadmControlPlane red has created 0",
        "MachineSet red has created 0",
    ];
    assert_eq!(owners, expected, "{output:?}");

    let warning = "missing permission to list machinesets.machine.openshift.io";
    repeat_until_output(&[warning], || {
        cluster.run_cli(&["approve", "--wait", "--timeout", "3s"])
    });
}

#[test]
#[ignore = "needs an API server"]
fn it_outlasts_a_rollout_without_surge_and_waits_for_kubeadms_serving_csr() {
    let cluster = TestCluster::start_with_manifests();
    cluster.install_crds(&Crds::Own, &[Kind::ClusterApiMachine]);
    install_owner_crd(&cluster, "MachineDeployment", CLUSTER_API);
    let build_machine = |name: &str| {
        let status =
            json!({"phase": "Running", "addresses": [{"type": "Hostname", "address": name}]});
        build_object("cluster.x-k8s.io/v1beta1", "Machine", name, minutes_ago(10))
            .with_field("metadata.namespace", NAMESPACE)
            .with_field(
                "metadata.labels",
                json!({"cluster.x-k8s.io/deployment-name": "workers"}),
            )
            .with_field("metadata.finalizers", ["machine.cluster.x-k8s.io"])
            .with_field("status", status)
    };
    let build_running_node = |name, minutes| {
        build_node(name, minutes_ago(minutes), &[])
            .with_field("status.conditions.0.lastHeartbeatTime", minutes_ago(0))
    };
    let old_machine = build_machine("old");
    cluster.write_to_etcd(&[
        build_machine("stable"),
        build_running_node("stable", 500),
        build_running_node("old", 500),
    ]);
    let deployment = build_owner("MachineDeployment", CLUSTER_API, "workers", 2);
    cluster.create_objects([
        old_machine.clone(),
        deployment.clone().with_field("status.upToDateReplicas", 1),
    ]);
    let config = "--from-literal=kubelet=kind: KubeletConfiguration\nserverTLSBootstrap: true\n";
    cluster.run_kubectl(&[
        "create",
        "configmap",
        "kubelet-config",
        "-n",
        "kube-system",
        config,
    ]);

    let mut wait = start_wait(&cluster, &["--controller=none"]);
    wait.wait_for_log("2 of 2 hosts done; waiting for MachineDeployment workers");
    cluster.api.delete(&old_machine);
    wait.wait_for_log("1 of 1 host done; waiting for MachineDeployment workers");
    let path = get_object_path(&deployment);
    cluster.api.send(
        "PUT",
        &format!("{path}/status"),
        &cluster
            .api
            .get(&path)
            .with_field("status", &deployment["status"]),
    );
    let run_wait =
        || cluster.run_shell("metal-csr-approver approve --wait --controller none --timeout 3s");
    assert_eq!(
        repeat_until_output(&["workers has created 1 of its 2 Machines"], run_wait).code,
        1
    );

    let client_csr = with_condition(
        with_creation_time(build_client_csr("new"), minutes_ago(6)),
        "Approved",
    );
    cluster.write_to_etcd(&[
        client_csr,
        build_machine("new"),
        build_running_node("new", 5),
    ]);
    assert_eq!(
        repeat_until_output(&["new (Joined)", "serverTLSBootstrap: true"], run_wait).code,
        1
    );
    assert_eq!(wait.get_exit_code(), None, "{}", wait.read_log());
    let _signer = cluster.start_signer(&[]);
    cluster.submit_csr(build_serving_csr("new", &["new"]));
    assert_eq!(wait.wait_for_exit(), 0);
    assert!(
        wait.read_log()
            .contains("Done: 2 of 2 hosts joined; approved 1 request."),
        "{}",
        wait.read_log()
    );
}

#[test]
#[ignore = "needs an API server"]
fn it_follows_the_controllers_policy_and_keeps_it_when_the_controller_is_removed() {
    let cluster = TestCluster::start_openshift();
    cluster.create_objects(
        (0..7).flat_map(|number| HostFixture::new_recent(number).build_ipi_objects()),
    );
    let submit_csr =
        |number| cluster.submit_csr(build_client_csr(&format!("worker-{number}.dhcp.example")));
    let csrs: Vec<String> = (0..5).map(submit_csr).collect();
    let wait = start_wait(&cluster, &[]);
    wait.wait_for_log(" for UntrustedDomain (worker-");

    cluster.apply_chart(&["--set", "policy.domains={dhcp.example}"]);
    csrs.iter().for_each(|csr| cluster.wait_for_approval(csr));
    let log = wait.read_log();
    assert_eq!(
        log.lines()
            .filter(|line| line.starts_with("held csr-"))
            .count(),
        2,
        "{log}"
    );

    cluster.apply_chart(&["--set", "policy.requireHostCredential=true"]);
    wait_until("the second change is adopted", || {
        wait.read_log().matches("the settings changed").count() == 2
    });
    cluster.run_kubectl(&[
        "delete",
        "deployment",
        "metal-csr-approver",
        "-n",
        "metal-csr-approver",
    ]);
    wait.wait_for_log("the controller is no longer installed");
    let csr = cluster.submit_csr(HostFixture::new_recent(6).build_client_csr());
    wait.wait_for_log(&format!("held {csr}"));
    assert!(!cluster.is_approved(&csr));
}

/// Three hosts whose Nodes are unreachable under an untrusted domain, and their client CSRs.
fn start_with_forgotten_domain() -> (TestCluster, [HostFixture; 3], [String; 3]) {
    let cluster = TestCluster::start_openshift();
    let hosts = [0, 1, 2].map(|number| HostFixture {
        provision_start: minutes_ago(5000),
        fqdn: format!("worker-{number}.forgotten.example"),
        ..HostFixture::new(number)
    });
    for host in &hosts {
        cluster.write_to_etcd(&host.build_ipi_objects());
        cluster.write_to_etcd(&[mark_unreachable(host.build_node(), minutes_ago(100))]);
    }
    let csrs = hosts
        .each_ref()
        .map(|host| cluster.submit_csr(host.build_client_csr()));
    (cluster, hosts, csrs)
}

#[test]
#[ignore = "needs an API server"]
fn recovery_counts_each_machine_once_and_survives_a_change_of_settings() {
    let (cluster, hosts, csrs) = start_with_forgotten_domain();
    let misspelled = cluster.run_cli(&["approve", "--recover", "--wait", "--except", "metal2"]);
    misspelled.assert_error(&["--except \"metal2\" matches no host"]);
    assert!(!csrs.iter().any(|csr| cluster.is_approved(csr)));

    let _signer = cluster.start_signer(&[]);
    let mut wait = start_wait(
        &cluster,
        &["--controller=none", "--recover", "--except", "metal-2"],
    );
    wait.wait_for_log("0 of 2 hosts done; waiting for metal-0 (Admitted), metal-1 (Admitted)");
    let inventory = json!({"namespaces": [NAMESPACE], "clusterNames": [], "remote": false, "confirmedAt": START});
    cluster.create_objects([build_object("v1", "ConfigMap", "saved-fixes", START)
        .with_field("metadata.namespace", "kube-metal-csr-approver")
        .with_field(
            "data",
            json!({"formatVersion": "1", "inventory": inventory.to_string()}),
        )]);
    wait.wait_for_log("the settings changed; using the saved fixes");
    for host in &hosts[..2] {
        cluster.write_to_etcd(&[build_reporting_node(host)]);
        cluster.submit_csr(host.build_serving_csr());
    }
    assert_eq!(wait.wait_for_exit(), 0);
    assert!(
        wait.read_log()
            .contains("Done: 2 of 2 hosts joined; approved 4 requests."),
        "{}",
        wait.read_log()
    );
    assert!(!cluster.is_approved(&csrs[2]));
}

#[test]
#[ignore = "needs an API server"]
fn except_withholds_a_recovery_without_wait_and_history_retries_a_busy_server() {
    let (cluster, hosts, csrs) = start_with_forgotten_domain();
    let node_selector = format!("node/{}", hosts[2].fqdn);
    let output = cluster.run_cli(&[
        "approve",
        "--recover",
        "--except",
        "worker-1",
        "--except",
        &node_selector,
    ]);
    assert_eq!(output.code, 1, "{output:?}");
    assert_eq!(
        csrs.each_ref().map(|csr| cluster.is_approved(csr)),
        [true, false, false]
    );

    let proxy = Proxy::new(&cluster);
    proxy.lock_faults().throttled.push("/configmaps");
    let output = run_cli(&["history", "-o", "json", "--kubeconfig", &proxy.kubeconfig]);
    assert_eq!(
        output.parse_json()["hosts"][0]["entries"][0]["csr"],
        csrs[0]
    );
    assert_eq!(
        proxy.count_calls("GET /api/v1/namespaces/kube-metal-csr-approver/configmaps"),
        2
    );
}
