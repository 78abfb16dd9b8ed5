//! `diagnose --apply`, and the saved fixes.

use fixtures::{lab::StalledLab, *};
use serde_json::{Value, json};

use super::{mark_reporting, terminal::Terminal};
use crate::harness::*;

const SAVED_FIXES_PATH: &str = "/api/v1/namespaces/kube-metal-csr-approver/configmaps/saved-fixes";
const CONTROL_C: &str = "\x03";

fn delete_controller(cluster: &TestCluster) {
    cluster.run_kubectl(&[
        "delete",
        "deployment",
        "metal-csr-approver",
        "-n",
        "metal-csr-approver",
    ]);
}

fn read_policy(cluster: &TestCluster) -> Value {
    cluster
        .run_shell("metal-csr-approver policy show -o json")
        .parse_json()["policy"]
        .take()
}

/// Runs `command`, while each worker's kubelet sends the CSRs whose names end with `suffix`.
fn run_with_kubelets(
    cluster: &TestCluster,
    lab: &StalledLab,
    command: &str,
    suffix: &str,
) -> CommandOutput {
    std::thread::scope(|scope| {
        let wait = scope.spawn(|| cluster.run_shell(&format!("{command} --timeout 2m")));
        for worker in &lab.workers {
            cluster.wait_for_approval(&format!("csr-client-{}{suffix}", worker.name));
            cluster.write_to_etcd(&[mark_reporting(worker.build_node())]);
            let name = format!("csr-serving-{}{suffix}", worker.name);
            cluster.submit_csr(worker.build_serving_csr().with_field("metadata.name", name));
        }
        cluster.write_to_etcd(
            &lab.masters
                .iter()
                .map(|master| mark_reporting(master.build_node()))
                .collect::<Vec<_>>(),
        );
        wait.join().unwrap()
    })
}

#[test]
#[ignore = "needs an API server"]
fn answering_yes_admits_every_worker_and_no_impostor_and_a_recovery_needs_no_flag() {
    let (cluster, lab) = (
        TestCluster::start_openshift(),
        StalledLab::new(20, HostFixture::new_recent),
    );
    delete_controller(&cluster);
    let _signer = cluster.start_signer(&[]);
    cluster.write_to_etcd(&lab.build_objects());
    cluster.create_objects(lab.build_csrs());
    let impostors = [
        "worker-18.evil.example",
        "worker-19.evil.example",
        "master-0.evil.example",
        "unlisted",
    ]
    .map(|name| cluster.submit_csr(build_client_csr(name)));
    let diagnosis = cluster.run_shell("metal-csr-approver diagnose");
    assert!(
        diagnosis.code == 1 && diagnosis.stdout.contains("diagnose --apply\n"),
        "{diagnosis:?}"
    );

    let mut terminal = Terminal::start(&cluster, "diagnose --apply");
    terminal.answer_prompt("[y/N]", &"y\n".repeat(30));
    let (code, transcript) = terminal.wait_for_exit();
    assert!(
        code == 0 && transcript.contains("approves 23 CSRs and leaves 4 held"),
        "{transcript}"
    );
    assert!(
        !lab.build_csrs()
            .iter()
            .any(|csr| cluster.is_approved(csr.get_name()))
    );
    let next_command = transcript.lines().last().unwrap().trim();
    assert_eq!(next_command, "metal-csr-approver approve --wait");
    let output = run_with_kubelets(&cluster, &lab, next_command, "");
    assert!(
        output.code == 0 && output.stdout.contains("23 of 23 hosts joined; approved 43"),
        "{output:?}"
    );

    cluster.run_kubectl(&[
        "delete",
        "-k",
        &format!("{ROOT}/manifests"),
        "--wait=false",
        "--ignore-not-found",
    ]);
    assert_eq!(
        cluster
            .api
            .get("/api/v1/namespaces/kube-metal-csr-approver")["status"]["phase"],
        "Active"
    );
    for worker in &lab.workers {
        cluster.write_to_etcd(&[mark_unreachable(worker.build_node(), minutes_ago(2))]);
        let name = format!("csr-client-{}-again", worker.name);
        cluster.submit_csr(worker.build_client_csr().with_field("metadata.name", name));
    }
    let output = run_with_kubelets(
        &cluster,
        &lab,
        "metal-csr-approver approve --recover --wait",
        "-again",
    );
    assert!(
        output.code == 0 && output.stdout.contains("23 of 23 hosts joined"),
        "{output:?}"
    );
    assert!(
        output.stderr.contains("using the saved fixes"),
        "{output:?}"
    );
    assert!(!impostors.iter().any(|name| cluster.is_approved(name)));
}

#[test]
#[ignore = "needs an API server"]
fn apply_keeps_each_confirmation_and_a_controller_never_reads_them() {
    let (cluster, lab) = (
        TestCluster::start_openshift(),
        StalledLab::new(2, HostFixture::new_recent),
    );
    cluster.write_to_etcd(&lab.build_objects());
    cluster.create_objects(lab.build_csrs());
    let domain_prompt = "Trust the domain dhcp.lab.example?";

    // Beside a controller, even an interrupted run prints the policy.
    let policy_path = cluster.get_path("confirmed.yaml").display().to_string();
    let mut terminal = Terminal::start(&cluster, &format!("diagnose --apply > {policy_path}"));
    terminal.answer_prompt(domain_prompt, "y\n");
    terminal.answer_prompt("Declare this on", CONTROL_C);
    let (code, transcript) = terminal.wait_for_exit();
    assert!(
        code == 1 && transcript.contains("Replace the policy of controller"),
        "{transcript}"
    );
    let policy: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(policy_path).unwrap()).unwrap();
    assert_eq!(policy, json!({"domains": ["dhcp.lab.example"]}));
    assert_eq!(cluster.api.try_get(SAVED_FIXES_PATH), None);

    // Two operators, of whom the first has read the cluster before the second writes.
    delete_controller(&cluster);
    let mut first = Terminal::start(&cluster, "diagnose --apply");
    first.answer_prompt(domain_prompt, "");
    let mut second = Terminal::start(
        &cluster,
        &format!("diagnose --apply -n {NAMESPACE},spare --domain b.example"),
    );
    second.answer_prompt("Save --inventory-namespace", "y\n");
    second.answer_prompt("Keep --domain b.example", "y\n");
    second.answer_prompt(domain_prompt, CONTROL_C);
    assert_eq!(second.wait_for_exit().0, 1);
    let annotation = "metal-csr-approver/addresses=198.51.100.9";
    cluster.run_kubectl(&[
        "annotate",
        "baremetalhosts",
        &lab.masters[0].name,
        "-n",
        NAMESPACE,
        annotation,
    ]);
    first.answer_prompt(domain_prompt, "y\ny\ny\ny\n\n");
    assert_eq!(first.wait_for_exit().0, 0);
    assert_eq!(
        read_policy(&cluster),
        json!({"domains": ["b.example", "dhcp.lab.example"]})
    );
    let master = cluster
        .api
        .get(&get_object_path(&lab.masters[0].build_host()));
    assert_eq!(
        master["metadata"]["annotations"]["metal-csr-approver/addresses"],
        format!("198.51.100.9,{},{}", lab.masters[0].v4, lab.masters[0].v6)
    );
    let shown = cluster.run_shell("metal-csr-approver policy show").stdout;
    assert!(
        shown.contains("--inventory-namespace spare")
            && shown.contains("fix-2, confirmed by admin"),
        "{shown}"
    );

    let client_csr = lab.workers[0].build_client_csr();
    cluster
        .start_controller(&[])
        .wait_for_hold(client_csr.get_name(), "UntrustedDomain");
    assert_eq!(cluster.run_shell("metal-csr-approver history").code, 0);

    // A wait keeps the saved inventory flags when they are removed.
    let kubeconfig = cluster.get_admin_kubeconfig();
    let wait = Process::start(build_command(&[
        "approve",
        "--wait",
        "--kubeconfig",
        &kubeconfig,
    ]));
    wait.wait_for_log("using the saved fixes");
    let patch = r#"{"data": {"inventory": null}}"#;
    cluster.run_kubectl(&[
        "patch",
        "configmap",
        "saved-fixes",
        "-n",
        "kube-metal-csr-approver",
        "--patch",
        patch,
    ]);
    wait.wait_for_log("the removed inventory flags stay in effect");

    let page = std::fs::read_to_string(format!("{ROOT}/docs/diagnose.md")).unwrap();
    let removal = page
        .lines()
        .find(|line| line.starts_with("kubectl patch configmap saved-fixes"))
        .unwrap();
    assert_eq!(cluster.run_shell(removal).code, 0);
    assert_eq!(read_policy(&cluster), json!({"domains": ["b.example"]}));
}

#[test]
#[ignore = "needs an API server"]
fn without_inventory_nodes_are_trusted_on_yes_and_an_unknown_name_only_if_typed() {
    let cluster = TestCluster::start_empty(std::net::Ipv4Addr::LOCALHOST.into());
    let submit_serving_csr = |(name, address)| {
        cluster.create_objects([build_node(name, minutes_ago(0), &[address])]);
        cluster.submit_csr(build_serving_csr(name, &[name, address]))
    };
    let serving_csrs = [("a", "192.0.2.30"), ("b", "192.0.2.40")].map(submit_serving_csr);
    let [known, unknown] = ["c", "d"].map(|name| cluster.submit_csr(build_client_csr(name)));

    let mut terminal = Terminal::start(&cluster, "diagnose --apply");
    terminal.answer_prompt("Trust registered Nodes?", "y\n");
    terminal.answer_prompt("To confirm, type c", "c\n");
    terminal.answer_prompt("To confirm, type d", "y\n");
    terminal.answer_prompt("Allow 192.0.2.30-192.0.2.40?", "y\n");
    let (code, transcript) = terminal.wait_for_exit();
    assert!(
        code == 0 && transcript.contains("approves 3 CSRs and leaves 1 held"),
        "{transcript}"
    );
    assert_eq!(cluster.run_shell("metal-csr-approver approve").code, 1);
    assert!(
        serving_csrs
            .iter()
            .chain([&known])
            .all(|name| cluster.is_approved(name))
    );
    assert!(!cluster.is_approved(&unknown));
}
