//! The log, Events and metrics of `run`.

use fixtures::*;
use serde_json::Value;

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn decisions_are_reported_under_their_released_names() {
    for crds in Crds::list_variants() {
        TestCluster::start_with_manifests()
            .into_openshift(&crds)
            .run_cases(&[
                a_hold_is_reported_once_and_clears_when_its_evidence_arrives,
                an_overridden_hold_is_reported,
                a_recovery_by_this_program_is_no_override,
                metrics_and_log_fields_keep_their_released_names,
            ]);
    }
}

fn list_events(cluster: &TestCluster, csr_name: &str) -> Vec<Value> {
    let path = "/apis/events.k8s.io/v1/namespaces/default/events?\
                fieldSelector=reportingController=metal-csr-approver";
    cluster
        .api
        .list_items(path)
        .into_iter()
        .filter(|event| event["regarding"]["name"] == csr_name)
        .collect()
}

fn a_hold_is_reported_once_and_clears_when_its_evidence_arrives(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0).without_v6();
    let client = cluster.submit_csr(host.build_client_csr());
    let controller = cluster.start_controller(&[]);
    controller.wait_for_hold(&client, "NoMatchingHost");
    cluster.create_objects(host.build_ipi_objects());
    cluster.wait_for_approval(&client);

    let serving = cluster.submit_csr(host.build_serving_csr());
    let remedy = controller.wait_for_hold(&serving, "AddressNotInInventory")["remedy"].take();
    controller.wait_for_metric(r#"held_requests{kind="serving",reason="AddressNotInInventory"} 1"#);
    wait_until("there is an Event", || {
        !list_events(cluster, &serving).is_empty()
    });
    cluster.create_objects([host.build_node()]);
    let entry = cluster
        .run_shell("metal-csr-approver approve --dry-run -o json")
        .get_entry(&serving);
    let command = entry["reasons"][0]["command"].as_str().unwrap();
    assert!(remedy.as_str().unwrap().ends_with(command), "{remedy}");
    assert_eq!(cluster.run_shell(command).code, 0);
    cluster.wait_for_approval(&serving);

    let events = list_events(cluster, &serving);
    let [event] = &events[..] else {
        panic!("expected one Event: {events:?}")
    };
    assert_eq!(
        [&event["type"], &event["reason"]],
        ["Warning", "AddressNotInInventory"]
    );
    assert!(event["note"].as_str().unwrap().ends_with(command));
    controller.wait_for_metric(r#"held_requests{kind="serving",reason="AddressNotInInventory"} 0"#);
    controller.wait_for_metric(r#"time_to_approval_seconds_count{kind="serving"} 1"#);
    let lines = controller
        .list_decisions()
        .into_iter()
        .filter(|line| line["csr"] == serving);
    assert_eq!(
        lines
            .map(|line| line["verdict"].clone())
            .collect::<Vec<_>>(),
        ["hold", "approve"]
    );
}

fn an_overridden_hold_is_reported(cluster: &TestCluster) {
    let controller = cluster.start_controller(&[]);
    let csr_name = cluster
        .submit_csr(build_client_csr("unlisted").with_field("metadata.name", "node-csr-A_b"));
    controller.wait_for_hold(&csr_name, "NoMatchingHost");
    cluster.run_kubectl(&["certificate", "approve", &csr_name]);
    controller.wait_for_metric(r#"overridden_holds_total{kind="client"} 1"#);
    let line = &controller.list_log_lines("hold overridden")[0];
    assert!(
        line["reasons"] == "NoMatchingHost" && line["by"].as_str().unwrap().contains("kubectl"),
        "{line}"
    );
    wait_until("there is an Event", || {
        list_events(cluster, &csr_name)
            .iter()
            .any(|event| event["reason"] == "HoldOverridden")
    });
}

fn a_recovery_by_this_program_is_no_override(cluster: &TestCluster) {
    let host = HostFixture {
        provision_start: minutes_ago(5000),
        ..HostFixture::new(0)
    };
    cluster.write_to_etcd(&host.build_ipi_objects());
    let (controller, csr_name) = (
        cluster.start_controller(&[]),
        cluster.submit_csr(host.build_client_csr()),
    );
    controller.wait_for_metric(r#"held_requests{kind="client",reason="JoinWindowClosed"} 1"#);
    assert_eq!(cluster.run_cli(&["approve", "--recover"]).code, 0);
    assert!(cluster.is_approved(&csr_name));
    controller.wait_for_metric(r#"held_requests{kind="client",reason="JoinWindowClosed"} 0"#);
    assert_eq!(
        controller.read_metric(r#"overridden_holds_total{kind="client"}"#),
        0
    );
    assert_eq!(
        controller.list_log_lines("hold overridden"),
        [] as [Value; 0]
    );
}

fn metrics_and_log_fields_keep_their_released_names(cluster: &TestCluster) {
    let (host, proxy) = (HostFixture::new_recent(0).without_v6(), Proxy::new(cluster));
    cluster.create_objects(host.build_ipi_objects());
    *proxy.lock_faults() = Faults {
        write_failures: [(500, false)].into(),
        stalled: vec!["/nodes"],
        ..Faults::default()
    };
    let mut controller = Controller::spawn(&proxy.kubeconfig, &[]);
    controller.process.wait_for_log("approving nothing");
    proxy.lock_faults().stalled.clear();
    let held = cluster.submit_csr(host.build_serving_csr());
    controller.wait_for_decision(&held);
    controller.wait_for_decision(&cluster.submit_csr(host.build_client_csr()));
    cluster.run_kubectl(&["certificate", "approve", &held]);
    for sample in [
        r#"decisions_total{kind="client",verdict="approve",reason="none"} 1"#,
        r#"decisions_total{kind="serving",verdict="hold",reason="AddressNotInInventory"} 1"#,
        r#"held_requests{kind="serving",reason="AddressNotInInventory"} 0"#,
        "oldest_hold_age_seconds 0",
        r#"time_to_approval_seconds_count{kind="client"} 1"#,
        r#"time_to_approval_seconds_bucket{le="+Inf",kind="client"} 1"#,
        r#"overridden_holds_total{kind="serving"} 1"#,
        r#"api_errors_total{verb="patch"} 1"#,
        "synced 1",
        "leader 1",
    ] {
        controller.wait_for_metric(sample);
    }
    controller.process.send_signal("TERM");
    assert_eq!(controller.process.wait_for_exit(), 0);
    for (message, index, fields) in [
        ("starting", 0, "timestamp level version identity listen"),
        ("approving nothing", 0, "why"),
        ("synced, approving", 0, "hosts"),
        (
            "decision",
            0,
            "verdict csr kind node host requestor reasons detail remedy",
        ),
        ("decision", 1, "verdict csr kind node host requestor detail"),
        ("hold overridden", 0, "csr kind node reasons by"),
        ("API call failed", 0, "error"),
        ("stopping", 0, "level"),
    ] {
        let lines = controller.list_log_lines(message);
        let line = lines
            .get(index)
            .unwrap_or_else(|| panic!("no log line {message:?} at index {index}"));
        assert!(
            fields.split(' ').all(|field| !line[field].is_null()),
            "expected fields {fields}: {line}"
        );
    }
}
