//! Every stored approval is reported, and every failed one is retried.

use fixtures::*;
use serde_json::Value;

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn every_approval_is_reported() {
    TestCluster::start_openshift().run_cases(&[
        run_reports_a_stored_approval_whose_response_is_an_error,
        approve_reports_a_stored_approval_whose_response_is_an_error,
        approve_reports_its_approvals_after_sigterm,
        run_finishes_the_write_in_flight_after_sigterm,
        failed_writes_are_retried,
        an_approval_in_flight_does_not_apply_to_a_new_csr_of_the_same_name,
    ]);
}

fn create_host_and_proxy(cluster: &TestCluster) -> (HostFixture, Proxy) {
    let host = HostFixture::new_recent(0);
    cluster.create_objects(host.build_ipi_objects());
    (host, Proxy::new(cluster))
}

fn run_reports_a_stored_approval_whose_response_is_an_error(cluster: &TestCluster) {
    let (host, proxy) = create_host_and_proxy(cluster);
    let controller = Controller::start(&proxy.kubeconfig, &[]);
    for (kind, csr) in [
        ("client", host.build_client_csr()),
        ("serving", host.build_serving_csr()),
    ] {
        proxy.lock_faults().write_failures.push_back((504, true));
        let csr_name = cluster.submit_csr(csr);
        cluster.wait_for_approval(&csr_name);
        assert_eq!(
            controller.wait_for_decision(&csr_name)["verdict"],
            "approve"
        );
        controller.wait_for_metric(&format!(
            r#"decisions_total{{kind="{kind}",verdict="approve",reason="none"}} 1"#
        ));
    }
    assert_eq!(
        (
            controller.list_decisions().len(),
            proxy.count_calls(APPROVAL_CALL)
        ),
        (2, 2)
    );
}

fn approve_reports_a_stored_approval_whose_response_is_an_error(cluster: &TestCluster) {
    let (host, proxy) = create_host_and_proxy(cluster);
    let csr_names =
        [host.build_client_csr(), host.build_serving_csr()].map(|csr| cluster.submit_csr(csr));
    proxy.lock_faults().write_failures.extend([(504, true); 2]);
    let output = run_cli(&[
        "approve",
        "-o",
        "json",
        "--controller=none",
        "--kubeconfig",
        &proxy.kubeconfig,
    ]);
    for name in &csr_names {
        assert!(
            cluster.is_approved(name) && output.get_entry(name)["approved"] == true,
            "{output:?}"
        );
    }
    assert_eq!(output.code, 0, "{output:?}");
}

fn approve_reports_its_approvals_after_sigterm(cluster: &TestCluster) {
    let (host, proxy) = create_host_and_proxy(cluster);
    // One host's approvals are written one at a time, so the signal arrives before most of them.
    let csr_names =
        [(); 10].map(|()| cluster.submit_csr(build_serving_csr(&host.fqdn, &[&host.v4])));
    proxy.lock_faults().stalled.push(APPROVAL_CALL);
    let mut approve = Process::start(build_command(&[
        "approve",
        "-o",
        "json",
        "--controller=none",
        "--kubeconfig",
        &proxy.kubeconfig,
    ]));
    proxy.wait_for_call(APPROVAL_CALL);
    approve.send_signal("TERM");
    proxy.lock_faults().stalled.clear();
    assert_eq!(approve.wait_for_exit(), 2, "{}", approve.read_log());

    // The log has standard error before and after the report.
    let log = approve.read_log();
    let report: Value =
        serde_json::from_str(&log[log.find("{\n").unwrap()..log.rfind("\n}").unwrap() + 2])
            .unwrap();
    let entries = report["requests"].as_array().unwrap();
    assert_eq!(entries.len(), csr_names.len());
    assert!(
        entries.iter().any(|entry| entry["approved"] == true),
        "{report}"
    );
    for entry in entries {
        let is_stored = cluster.is_approved(entry["name"].as_str().unwrap());
        assert!(
            entry["approved"] == is_stored && entry["error"].is_null() == is_stored,
            "{entry}"
        );
    }
}

fn run_finishes_the_write_in_flight_after_sigterm(cluster: &TestCluster) {
    let (host, proxy) = create_host_and_proxy(cluster);
    let mut controller = Controller::start(&proxy.kubeconfig, &[]);
    proxy.lock_faults().stalled.push(APPROVAL_CALL);
    let csr_name = cluster.submit_csr(host.build_client_csr());
    proxy.wait_for_call(APPROVAL_CALL);
    controller.process.send_signal("TERM");
    controller.wait_until_unready("stopping");
    proxy.lock_faults().stalled.clear();
    assert_eq!(controller.process.wait_for_exit(), 0);
    assert!(
        cluster.is_approved(&csr_name) && controller.list_decisions()[0]["verdict"] == "approve"
    );
}

fn failed_writes_are_retried(cluster: &TestCluster) {
    let (host, proxy) = create_host_and_proxy(cluster);
    proxy
        .lock_faults()
        .write_failures
        .extend([(429, false), (503, false)]);
    let serving = cluster.submit_csr(host.build_serving_csr());
    assert_eq!(
        run_cli(&[
            "approve",
            "--controller=none",
            "--kubeconfig",
            &proxy.kubeconfig
        ])
        .code,
        0
    );
    assert!(cluster.is_approved(&serving));

    let controller = Controller::start(&proxy.kubeconfig, &[]);
    proxy.lock_faults().write_failures.extend([
        (429, false),
        (500, false),
        (503, false),
        (429, false),
    ]);
    cluster.wait_for_approval(&cluster.submit_csr(host.build_client_csr()));
    controller.wait_for_metric(r#"api_errors_total{verb="patch"} 4"#);
}

fn an_approval_in_flight_does_not_apply_to_a_new_csr_of_the_same_name(cluster: &TestCluster) {
    let (host, proxy) = create_host_and_proxy(cluster);
    let controller = Controller::start(&proxy.kubeconfig, &[]);
    proxy.lock_faults().stalled.push(APPROVAL_CALL);
    let csr_name = cluster.submit_csr(host.build_client_csr());
    proxy.wait_for_call(APPROVAL_CALL);
    cluster.api.delete(&host.build_client_csr());
    cluster.submit_csr(build_client_csr("unlisted").with_field("metadata.name", &csr_name));
    proxy.lock_faults().stalled.clear();
    controller.wait_for_hold(&csr_name, "NoMatchingHost");
    // The deleted CSR's claim stands.
    controller.wait_for_hold(
        &cluster.submit_csr(build_client_csr(&host.hostname)),
        "HostAlreadyClaimed",
    );
    cluster.wait_for_approval(&cluster.submit_csr(build_client_csr(&host.fqdn)));
    assert!(!cluster.is_approved(&csr_name));
}
