//! `diagnose`, and the wait that follows it.

mod apply;
mod terminal;

use fixtures::{lab::StalledLab, *};
use serde_json::{Value, json};

use crate::harness::*;

fn mark_reporting(node: Value) -> Value {
    node.with_field("status.conditions.0.lastHeartbeatTime", minutes_ago(0))
}

#[test]
#[ignore = "needs an API server"]
fn the_stalled_lab_joins_with_the_printed_commands() {
    let (cluster, lab) = (
        TestCluster::start_openshift(),
        StalledLab::new(20, HostFixture::new_recent),
    );
    let _signer = cluster.start_signer(&[]);
    cluster.write_to_etcd(&lab.build_objects());
    cluster.create_objects(lab.build_csrs());

    let diagnosis = cluster.run_shell("COLUMNS=100 metal-csr-approver diagnose");
    assert!(
        diagnosis.code == 1 && diagnosis.stdout.lines().count() <= 40,
        "{diagnosis:?}"
    );
    let (_, script) = diagnosis.stdout.split_once("(tested on a copy):").unwrap();
    std::thread::scope(|scope| {
        let wait = scope
            .spawn(|| cluster.run_shell(&format!("set -e; {} --timeout 2m", script.trim_end())));
        for worker in &lab.workers {
            cluster.wait_for_approval(worker.build_client_csr().get_name());
            cluster.create_objects([
                mark_reporting(worker.build_node()),
                worker.build_serving_csr(),
            ]);
        }
        let output = wait.join().unwrap();
        assert!(
            output.code == 0 && output.stdout.contains("23 of 23 hosts joined; approved 43"),
            "{output:?}"
        );
    });

    cluster.api.create(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
        "metadata": {"name": "kubeadm:node-autoapprove-bootstrap"},
        "roleRef": {"kind": "ClusterRole", "name": "system:certificates.k8s.io:certificatesigningrequests:nodeclient"},
        "subjects": [{"kind": "Group", "name": "system:bootstrappers:kubeadm:default-node-token"}],
    }));
    let (_, flags) = script.trim_end().split_once("approve --wait").unwrap();
    let diagnose = || {
        cluster
            .run_shell(&format!("metal-csr-approver diagnose {flags} -o json"))
            .parse_json()
    };
    let cause = diagnose()["causes"][0].take();
    assert_eq!(cause["code"], "OtherApprover");
    assert_eq!(
        cluster
            .run_shell(cause["commands"][0].as_str().unwrap())
            .code,
        0
    );
    assert_eq!(diagnose()["causes"], json!([]));
    assert!(
        cluster
            .run_cli(&["diagnose"])
            .stdout
            .contains("ClusterRoleBindings were not read")
    );
}

#[test]
#[ignore = "needs an API server"]
fn a_wait_expects_only_the_selected_hosts() {
    let (cluster, [joined, absent]) = (
        TestCluster::start_openshift(),
        [0, 1].map(HostFixture::new_recent),
    );
    cluster.write_to_etcd(
        &[
            joined.build_ipi_objects(),
            absent.build_ipi_objects(),
            vec![joined.build_node()],
        ]
        .concat(),
    );
    let policy = cluster.write_file(
        "policy.yaml",
        "hosts: [{name: retired, joinUntil: '2020-01-01T00:00:00Z'}]",
    );
    for selection in [["--host", "metal-0"], ["--except", "metal-1"]] {
        let output = cluster.run_cli(
            &[
                &["approve", "--wait", "--timeout", "2m", "--policy", &policy],
                &selection[..],
            ]
            .concat(),
        );
        assert!(
            output.code == 0 && output.stdout.contains("1 of 1 host"),
            "{output:?}"
        );
    }
    cluster
        .run_cli(&["approve", "--wait", "--except", "none"])
        .assert_error(&["--except", "matches no host"]);

    let kubeconfig = cluster.create_approver_kubeconfig();
    let mut wait = Process::start(build_command(&[
        "approve",
        "--wait",
        "--controller=none",
        "--kubeconfig",
        &kubeconfig,
    ]));
    wait.wait_for_log("metal-1 (Waiting)");
    wait.send_signal("TERM");
    assert!(
        wait.wait_for_exit() == 1 && wait.read_log().contains("Interrupted: "),
        "{}",
        wait.read_log()
    );

    cluster.write_to_etcd(&[mark_unreachable(
        build_node("unlisted", minutes_ago(90), &[]),
        minutes_ago(60),
    )]);
    let run_wait = || {
        cluster.run_cli(&[
            "approve",
            "--wait",
            "--recover",
            "--except",
            "metal-1",
            "--timeout",
            "3s",
        ])
    };
    assert_eq!(
        repeat_until_output(&["Node unlisted is unreachable"], run_wait).code,
        1
    );
}
