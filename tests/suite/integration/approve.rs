//! `approve`, `explain` and `hosts`.

use fixtures::*;
use serde_json::json;

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn a_known_host_is_signed_and_an_unknown_requestor_is_not() {
    for crds in Crds::list_variants() {
        let (cluster, host) = (
            TestCluster::start_with_manifests().into_openshift(&crds),
            HostFixture::new_recent(0),
        );
        let _signer = cluster.start_signer(&[]);
        cluster
            .create_objects([host.build_ipi_objects(), vec![host.build_hardware_data()]].concat());
        let [client, serving, unknown] = [
            host.build_client_csr(),
            host.build_serving_csr(),
            build_client_csr("unlisted"),
        ]
        .map(|csr| cluster.submit_csr(csr));

        let proxy = Proxy::new(&cluster);
        let dry_run = run_cli(&[
            "approve",
            "--dry-run",
            "-o",
            "json",
            "--kubeconfig",
            &proxy.kubeconfig,
        ]);
        assert_eq!(
            (dry_run.code, &dry_run.get_entry(&client)["verdict"]),
            (1, &json!("approve")),
            "{dry_run:?}"
        );
        assert_eq!(
            proxy.count_calls("GET"),
            proxy.count_calls(""),
            "a dry run only reads"
        );

        assert_eq!(cluster.run_cli(&["approve", &client]).code, 0);
        assert!(cluster.is_approved(&client) && !cluster.is_approved(&serving));
        assert_eq!(cluster.run_cli(&["approve"]).code, 1);
        for name in [&client, &serving] {
            wait_until("it is signed", || {
                cluster.get_csr(name)["status"]["certificate"].is_string()
            });
            let condition = &cluster.get_csr(name)["status"]["conditions"][0];
            assert_eq!(condition["reason"], "MetalCSRApprove");
            assert!(
                condition["message"]
                    .as_str()
                    .unwrap()
                    .contains("openshift-machine-api/metal-0")
            );
        }
        assert!(cluster.get_csr(&unknown)["status"]["conditions"].is_null());
        assert!(
            cluster
                .run_cli(&["explain", &client])
                .stdout
                .contains("metal-csr-approver")
        );
        cluster
            .run_cli(&["approve", "csr-none"])
            .assert_error(&["csr-none"]);
    }
}

#[test]
#[ignore = "needs an API server"]
fn approve_with_other_writers_remedies_and_missing_permissions() {
    TestCluster::start_openshift().run_cases(&[
        losing_a_race_to_another_approver_is_no_error,
        every_suggested_command_clears_its_hold,
        a_forbidden_read_or_write_names_the_permission,
    ]);
}

/// Removes a permission, so it must be the last case.
fn a_forbidden_read_or_write_names_the_permission(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    cluster.create_objects(host.build_ipi_objects());
    let csr_name = cluster.submit_csr(host.build_client_csr());
    cluster
        .run_cli(&["hosts", "-n", "default"])
        .assert_error(&["missing permission to list", "in namespace default"]);
    run_cli(&[
        "hosts",
        "--kubeconfig",
        &cluster.write_kubeconfig("wrong", &cluster.url, "wrong"),
    ])
    .assert_error(&["credentials"]);

    let without_approval = r#"[{"op": "remove", "path": "/rules/1"}]"#;
    cluster.run_kubectl(&[
        "patch",
        "clusterrole",
        "metal-csr-approver-requests",
        "--type=json",
        "-p",
        without_approval,
    ]);
    cluster.wait_for_permission(
        &format!("patch csr --subresource approval {AS_APPROVER}"),
        false,
    );
    assert_eq!(cluster.run_cli(&["approve", "--dry-run"]).code, 0);
    cluster
        .run_cli(&["approve"])
        .assert_error(&["missing permission to patch certificatesigningrequests"]);
    assert!(!cluster.is_approved(&csr_name));
}

fn losing_a_race_to_another_approver_is_no_error(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    cluster.create_objects(host.build_ipi_objects());
    let (csr_name, proxy) = (
        cluster.submit_csr(host.build_client_csr()),
        Proxy::new(cluster),
    );
    proxy.lock_faults().stalled.push("/approval");
    let mut approve = Process::start(build_command(&[
        "approve",
        "--controller=none",
        "--kubeconfig",
        &proxy.kubeconfig,
    ]));
    proxy.wait_for_call(APPROVAL_CALL);
    cluster.run_kubectl(&["certificate", "approve", &csr_name]);
    proxy.lock_faults().stalled.clear();
    assert_eq!(approve.wait_for_exit(), 0, "{}", approve.read_log());
    assert_eq!(
        cluster.get_csr(&csr_name)["status"]["conditions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

fn every_suggested_command_clears_its_hold(cluster: &TestCluster) {
    let build_old_host = |number| HostFixture {
        provision_start: minutes_ago(5000),
        ..HostFixture::new(number)
    };
    let (no_v6, missed, expired, deleted) = (
        HostFixture::new_recent(0).without_v6(),
        build_old_host(1),
        build_old_host(2),
        build_old_host(3),
    );
    let [other_domain, aliased, renamed, unknown, moved] =
        [4, 5, 6, 7, 8].map(HostFixture::new_recent);
    cluster.write_to_etcd(
        &[
            missed.build_ipi_objects(),
            expired.build_ipi_objects(),
            vec![mark_unreachable(expired.build_node(), minutes_ago(100))],
        ]
        .concat(),
    );
    let machine = deleted
        .build_machine()
        .with_field("status.nodeRef.name", &deleted.fqdn);
    cluster.write_to_etcd(&[
        deleted.build_consumed_host(&machine),
        machine,
        with_condition(
            with_creation_time(renamed.build_client_csr(), minutes_ago(3)),
            "Approved",
        ),
    ]);
    cluster.create_objects(
        [&no_v6, &other_domain, &aliased, &renamed, &unknown, &moved]
            .into_iter()
            .flat_map(HostFixture::build_ipi_objects),
    );

    for (csr, code) in [
        (no_v6.build_serving_csr(), "AddressNotInInventory"),
        (missed.build_client_csr(), "JoinWindowClosed"),
        (expired.build_client_csr(), "NodeSilent"),
        (deleted.build_client_csr(), "HostAlreadyJoined"),
        (
            build_serving_csr("worker-4.dhcp.example", &["worker-4.dhcp.example"]),
            "UntrustedDomain",
        ),
        (build_client_csr("worker-6"), "HostAlreadyClaimed"),
        (
            build_serving_csr(&moved.fqdn, &[&aliased.v4]),
            "AddressOfAnotherHost",
        ),
        (
            build_serving_csr("wroker-7", &["wroker-7"]),
            "NoMatchingHost",
        ),
    ] {
        let name = cluster.submit_csr(csr);
        let reason = cluster
            .run_shell(&format!("metal-csr-approver approve -o json {name}"))
            .get_entry(&name)["reasons"][0]
            .take();
        assert_eq!(reason["code"], code);
        let mut suggested = reason["command"].as_str().unwrap().to_owned();
        if code == "NoMatchingHost" {
            let explained = cluster
                .run_shell(&format!("{suggested} -o json"))
                .parse_json();
            assert_eq!(
                explained["candidates"][0]["host"],
                "openshift-machine-api/metal-7"
            );
            explained["candidates"][0]["command"]
                .as_str()
                .unwrap()
                .clone_into(&mut suggested);
        }
        let output = cluster.run_shell(&suggested);
        assert_eq!(output.code, 0, "{suggested}: {output:?}");
        assert_eq!(cluster.run_cli(&["approve", &name]).code, 0);
        assert!(cluster.is_approved(&name), "{code}");
    }
}

#[test]
#[ignore = "needs an API server"]
fn a_recovery_that_cannot_record_its_user_says_so() {
    const WARNING: &str = "will not show who authorized this recovery";
    let cluster = TestCluster::start_openshift();
    let has_user_review = cluster
        .api
        .get("/apis/authentication.k8s.io/v1")
        .to_string()
        .contains("selfsubjectreviews");
    assert_eq!(
        cluster
            .run_cli(&["approve", "--recover"])
            .stderr
            .contains(WARNING),
        !has_user_review
    );

    cluster.run_kubectl(&["delete", "clusterrolebinding", "system:basic-user"]);
    repeat_until_output(&[WARNING], || cluster.run_cli(&["approve", "--recover"]));
    repeat_until_output(&[WARNING], || {
        cluster.run_cli(&["approve", "--recover", "--wait", "--timeout", "2s"])
    });
    assert!(!cluster.run_cli(&["approve"]).stderr.contains(WARNING));
}
