//! One host gets one name, whatever the number of writers and whatever happens to its CSRs.

use std::net::{Ipv4Addr, TcpListener};

use fixtures::*;
use serde_json::{Value, json};

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn a_host_gets_one_name() {
    TestCluster::start_openshift().run_cases(&[
        a_second_writer_respects_a_claim_whose_approval_is_delayed,
        a_writer_whose_claim_is_delayed_loses_to_a_second_writer,
        a_claim_outlives_its_deleted_csr,
        a_claim_holds_while_the_approval_is_delayed_or_failing,
        two_controllers_approve_each_csr_once,
        saved_records_hold_in_a_dump,
        a_recovery_is_recorded_with_its_user,
        a_claim_outlasts_a_webhook_that_is_down,
        a_claim_over_the_quota_is_reported_with_its_cause,
        a_forbidden_claim_leaves_the_csr_pending_and_names_the_permission,
    ]);
}

#[test]
#[ignore = "needs an API server"]
fn an_administrator_needs_nothing_installed() {
    let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into());
    let policy = json!({"hosts": [{"name": "compute-0", "joinUntil": minutes_ago(-60)}]});
    let (policy, kubeconfig) = (
        cluster.write_file("policy.json", policy.to_string()),
        cluster.get_admin_kubeconfig(),
    );
    let run_approve = |flags: &[&str]| {
        let output = run_cli(
            &[
                &["approve", "--policy", &policy, "--kubeconfig", &kubeconfig],
                flags,
            ]
            .concat(),
        );
        assert_eq!(output.code, 0, "{output:?}");
    };
    let csr_name = cluster.submit_csr(build_client_csr("compute-0"));
    run_approve(&["--dry-run"]);
    assert_eq!(
        cluster
            .api
            .try_get("/api/v1/namespaces/kube-metal-csr-approver"),
        None
    );
    run_approve(&[]);
    assert!(cluster.is_approved(&csr_name));
    assert_eq!(read_record_entry(&cluster, "claim")["node"], "compute-0");
}

/// The JSON document under `key` in the cluster's only admission record.
#[track_caller]
fn read_record_entry(cluster: &TestCluster, key: &str) -> Value {
    let records = cluster.api.list_items(ADMISSION_RECORD_PATH);
    let [record] = &records[..] else {
        panic!("expected one record: {records:?}")
    };
    serde_json::from_str(record["data"][key].as_str().unwrap()).unwrap()
}

/// Blocks one `approve` at `stalled_call` for a host's short name, and meanwhile runs another after
/// a CSR for the host's FQDN has arrived. Returns whether each of the two CSRs is approved in the
/// end.
fn race_two_writers(cluster: &TestCluster, stalled_call: &'static str) -> [bool; 2] {
    let (host, proxy) = (HostFixture::new_recent(0), Proxy::new(cluster));
    cluster.create_objects(host.build_ipi_objects());
    cluster.write_to_etcd(&[
        with_creation_time(build_client_csr(&host.hostname), minutes_ago(1))
            .with_field("metadata.name", "short-name"),
    ]);
    proxy.lock_faults().stalled.push(stalled_call);
    let mut first_writer = Process::start(build_command(&[
        "approve",
        "--controller=none",
        "--kubeconfig",
        &proxy.kubeconfig,
    ]));
    proxy.wait_for_call(stalled_call);
    let fqdn_csr = cluster.submit_csr(host.build_client_csr());
    assert_eq!(cluster.run_cli(&["approve"]).code, 1);
    proxy.lock_faults().stalled.clear();
    assert!(
        first_writer.wait_for_exit() < 2,
        "{}",
        first_writer.read_log()
    );
    ["short-name", &fqdn_csr].map(|name| cluster.is_approved(name))
}

fn a_second_writer_respects_a_claim_whose_approval_is_delayed(cluster: &TestCluster) {
    assert_eq!(race_two_writers(cluster, APPROVAL_CALL), [true, false]);
}

fn a_writer_whose_claim_is_delayed_loses_to_a_second_writer(cluster: &TestCluster) {
    assert_eq!(race_two_writers(cluster, CLAIM_CALL), [false, true]);
}

/// Approves a host's short name, deletes that CSR, and returns the name of a pending CSR for the
/// host's FQDN.
fn submit_csr_conflicting_with_deleted_csr(cluster: &TestCluster) -> String {
    let host = HostFixture::new_recent(0);
    let csr = build_client_csr(&host.hostname);
    cluster.create_objects([host.build_ipi_objects(), vec![csr.clone()]].concat());
    assert_eq!(cluster.run_cli(&["approve"]).code, 0);
    cluster.api.delete(&csr);
    cluster.submit_csr(host.build_client_csr())
}

fn a_claim_outlives_its_deleted_csr(cluster: &TestCluster) {
    let rival = submit_csr_conflicting_with_deleted_csr(cluster);
    assert_eq!(
        cluster
            .run_cli(&["approve", "-o", "json"])
            .list_reason_codes(&rival),
        ["HostAlreadyClaimed"]
    );
    let controller = cluster.start_controller(&[]);
    assert_eq!(
        controller.wait_for_decision(&rival)["reasons"],
        "HostAlreadyClaimed"
    );
    cluster.wait_for_approval(&cluster.submit_csr(build_client_csr("worker-0")));
    assert!(!cluster.is_approved(&rival));
}

fn a_claim_holds_while_the_approval_is_delayed_or_failing(cluster: &TestCluster) {
    let (proxy, [failing, delayed]) = (Proxy::new(cluster), [0, 1].map(HostFixture::new_recent));
    cluster.create_objects([failing.build_ipi_objects(), delayed.build_ipi_objects()].concat());
    let controller = Controller::start(&proxy.kubeconfig, &[]);
    proxy
        .lock_faults()
        .write_failures
        .extend([(500, false), (504, false), (500, true)]);
    for (host, stalled) in [(failing, vec![]), (delayed, vec![APPROVAL_CALL])] {
        let write_count = proxy.count_calls(APPROVAL_CALL);
        proxy.lock_faults().stalled = stalled;
        let older = cluster.submit_csr(build_client_csr(&host.hostname));
        wait_until("the approval is sent", || {
            proxy.count_calls(APPROVAL_CALL) > write_count
        });
        // Without a claim, the newer CSR's name would win.
        let newer = cluster.submit_csr(host.build_client_csr());
        controller.wait_for_hold(&newer, "HostAlreadyClaimed");
        proxy.lock_faults().stalled.clear();
        cluster.wait_for_approval(&older);
        assert!(!cluster.is_approved(&newer));
    }
}

fn two_controllers_approve_each_csr_once(cluster: &TestCluster) {
    let hosts: Vec<_> = (0..30).map(HostFixture::new_recent).collect();
    cluster.create_objects(hosts.iter().flat_map(HostFixture::build_ipi_objects));
    let controllers = [cluster.start_controller(&[]), cluster.start_controller(&[])];
    cluster.create_objects(hosts.iter().map(HostFixture::build_client_csr));
    wait_until("one of the two logs each approval", || {
        let decisions = controllers.iter().flat_map(Controller::list_decisions);
        decisions
            .filter(|line| line["verdict"] == "approve")
            .count()
            == hosts.len()
    });
    for log in controllers
        .iter()
        .map(|controller| controller.process.read_log())
    {
        assert!(
            !log.contains("API call failed") && !log.contains("hold overridden"),
            "{log}"
        );
    }
    for csr in cluster.api.list_items(CSR_PATH) {
        assert_eq!(csr["status"]["conditions"].as_array().unwrap().len(), 1);
    }
    assert_eq!(
        cluster.api.list_items(ADMISSION_RECORD_PATH).len(),
        hosts.len()
    );
}

fn saved_records_hold_in_a_dump(cluster: &TestCluster) {
    let rival = submit_csr_conflicting_with_deleted_csr(cluster);
    let save_objects = |kinds, namespace: &str| {
        let yaml = cluster.run_kubectl(&["get", kinds, "-n", namespace, "-o", "yaml"]);
        cluster.write_file(&format!("{namespace}.yaml"), yaml)
    };
    let objects = save_objects(
        "csr,nodes,baremetalhosts,machines,dnses,infrastructures",
        NAMESPACE,
    );
    let records = save_objects("configmaps", "kube-metal-csr-approver");
    assert_eq!(
        run_cli(&["approve", "-o", "json", "--from", &objects]).get_entry(&rival)["verdict"],
        "approve"
    );
    let output = run_cli(&[
        "approve", "-o", "json", "--from", &objects, "--from", &records,
    ]);
    assert_eq!(output.list_reason_codes(&rival), ["HostAlreadyClaimed"]);
}

fn a_recovery_is_recorded_with_its_user(cluster: &TestCluster) {
    let host = HostFixture {
        provision_start: minutes_ago(5000),
        ..HostFixture::new(0)
    };
    cluster.write_to_etcd(&host.build_ipi_objects());
    let service_account = format!("system:serviceaccount:{SERVICE_ACCOUNT}:{SERVICE_ACCOUNT}");
    for (key, kubeconfig, user) in [
        ("approval-0", cluster.get_admin_kubeconfig(), "admin"),
        (
            "approval-1",
            cluster.create_approver_kubeconfig(),
            &service_account,
        ),
    ] {
        let csr_name = cluster.submit_csr(build_client_csr(&host.fqdn));
        assert_eq!(
            run_cli(&[
                "approve",
                "--recover",
                "--controller=none",
                "--kubeconfig",
                &kubeconfig
            ])
            .code,
            0
        );
        let entry = read_record_entry(cluster, key);
        assert_eq!(
            entry["recovery"],
            json!({"source": "--recover", "user": user})
        );
        assert_eq!(
            [&entry["csr"], &entry["node"], &entry["requestor"]],
            [&csr_name, &host.fqdn, BOOTSTRAPPER]
        );
    }
}

/// Waits until the API server's answer to a new admission record satisfies `is_expected`, because
/// admission plugins see their configuration through a cache.
fn wait_for_admission(cluster: &TestCluster, is_expected: impl Fn(u16, &str) -> bool) {
    wait_until("the admission plugin has its configuration", || {
        let path = format!("{ADMISSION_RECORD_PATH}?dryRun=All");
        let (status, body) =
            cluster
                .api
                .call("POST", &path, &json!({"metadata": {"name": "probe"}}));
        is_expected(status, &body)
    });
}

fn a_claim_outlasts_a_webhook_that_is_down(cluster: &TestCluster) {
    let (host, proxy) = (HostFixture::new_recent(0), Proxy::new(cluster));
    cluster.create_objects(host.build_ipi_objects());
    // It never answers, so the API server waits for the default `timeoutSeconds` of 10.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "down"},
        "webhooks": [{
            "name": "down.lab.example", "failurePolicy": "Ignore", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{}", listener.local_addr().unwrap())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}],
        }],
    });
    cluster.api.create(&configuration);
    listener.set_nonblocking(true).unwrap();
    wait_for_admission(cluster, |_, _| listener.accept().is_ok());
    let _controller = Controller::start(&proxy.kubeconfig, &[]);
    cluster.wait_for_approval(&cluster.submit_csr(host.build_client_csr()));
    cluster.api.delete(&configuration);
    let calls = &proxy.lock_faults().calls;
    let claim_calls = calls
        .iter()
        .filter(|call| call.contains("/configmaps") && !call.starts_with("GET"));
    assert_eq!(claim_calls.count(), 1, "{calls:#?}");
}

fn a_claim_over_the_quota_is_reported_with_its_cause(cluster: &TestCluster) {
    const CAUSE: &str = "exceeded quota";
    let host = HostFixture::new_recent(0);
    cluster.create_objects(host.build_ipi_objects());
    let limit = json!({"configmaps": "0"});
    let quota = json!({
        "apiVersion": "v1", "kind": "ResourceQuota",
        "metadata": {"name": "none", "namespace": "kube-metal-csr-approver"},
        "spec": {"hard": limit}, "status": {"hard": limit, "used": limit},
    });
    cluster.api.create(&quota);
    wait_for_admission(cluster, |status, body| {
        status == 403 && body.contains(CAUSE)
    });
    let csr_name = cluster.submit_csr(host.build_client_csr());
    let output = cluster.run_cli(&["approve"]);
    output.assert_error(&["cannot create configmaps", CAUSE]);
    assert!(!output.stderr.contains("missing permission"), "{output:?}");

    let controller = cluster.start_controller(&[]);
    controller.wait_for_metric("failing_approvals 1");
    let line = controller
        .list_log_lines("approval keeps failing")
        .pop()
        .unwrap();
    assert!(
        line["csr"] == csr_name && line["error"].as_str().unwrap().contains(CAUSE),
        "{line}"
    );
    wait_until("diagnose shows the cause from the Event", || {
        let args = [
            "diagnose",
            "--controller=none",
            "-o",
            "json",
            "--kubeconfig",
            &cluster.get_admin_kubeconfig(),
        ];
        run_cli(&args).stdout.contains(CAUSE)
    });
    cluster.api.delete(&quota);
    cluster.wait_for_approval(&csr_name);
    controller.wait_for_metric("failing_approvals 0");
}

fn a_forbidden_claim_leaves_the_csr_pending_and_names_the_permission(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    cluster.create_objects(host.build_ipi_objects());
    let [client, serving] =
        [host.build_client_csr(), host.build_serving_csr()].map(|csr| cluster.submit_csr(csr));
    let role = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-metal-csr-approver/roles/\
                metal-csr-approver-records";
    let rules = cluster.api.get(role)["rules"].take();
    cluster.api.send(
        "PATCH",
        role,
        &json!({"rules": rules.clone().with_field("0.verbs", ["list", "watch"])}),
    );
    cluster.wait_for_permission(
        &format!("create configmaps -n kube-metal-csr-approver {AS_APPROVER}"),
        false,
    );

    let permission = "create configmaps in namespace kube-metal-csr-approver";
    cluster.run_cli(&["approve"]).assert_error(&[permission]);
    assert!(cluster.is_approved(&serving));
    let controller = cluster.start_controller(&[]);
    controller.process.wait_for_log(permission);
    assert!(!cluster.is_approved(&client));
    cluster.api.send("PATCH", role, &json!({"rules": rules}));
    cluster.wait_for_approval(&client);
}
