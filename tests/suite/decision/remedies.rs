//! A hold's message and remedy fit the situation.

use analysis::decision_text::format_summary;
use fixtures::{
    decision::{DecisionFixture, build_client_csr_at},
    *,
};
use serde_json::{Value, json};

#[track_caller]
fn assert_hold_text(fixture: &DecisionFixture, csr: Value, expected: &[&str], unexpected: &[&str]) {
    let text =
        fixture.inspect_decision(csr.clone(), format_summary) + " " + &fixture.format_remedies(csr);
    assert!(
        expected.iter().all(|phrase| text.contains(phrase)),
        "{text}"
    );
    assert!(
        !unexpected.iter().any(|phrase| text.contains(phrase)),
        "{text}"
    );
}

#[test]
fn a_node_from_before_the_installation_is_to_be_deleted() {
    let (hosts, node) = (
        DecisionFixture::new_with_two_hosts(),
        build_node("worker-0", after_minutes(-5000), &[]),
    );
    let csr = build_client_csr("worker-0");
    for node in [
        node.clone(),
        mark_unreachable(node.clone(), after_minutes(-100)),
    ] {
        let fixture = hosts.with_objects([node]);
        assert_hold_text(
            &fixture,
            csr.clone(),
            &["predates", "oc delete node worker-0"],
            &["impersonat", "--recover"],
        );
        let referenced = fixture.set_field("Machine", "status.nodeRef.name", "worker-0");
        assert_hold_text(
            &referenced,
            csr.clone(),
            &["worker-0 && metal-csr-approver approve --recover --host"],
            &[],
        );
        assert_eq!(
            referenced
                .with_recovery(&["metal-0"], &[])
                .decide_after_deleting("Node", &csr),
            "approve"
        );
    }
    let running = node.with_field("status.conditions.0.lastHeartbeatTime", after_minutes(9));
    assert_hold_text(
        &hosts.with_objects([running]),
        csr,
        &["impersonat"],
        &["delete"],
    );
}

#[test]
fn a_ready_node_needs_recovery_only_if_it_has_stopped_reporting() {
    let stopped = DecisionFixture::new_with_two_hosts().with_objects([build_node(
        "worker-0",
        after_minutes(12),
        &[],
    )]);
    assert_hold_text(
        &stopped,
        build_client_csr_at("worker-0", 50_000),
        &["last reported 34d", "about to mark"],
        &["impersonat", "delete"],
    );
    let running = stopped.set_field(
        "Node",
        "status.conditions.0.lastHeartbeatTime",
        after_minutes(49_999),
    );
    for name in ["worker-0", "metal-0"] {
        assert_hold_text(
            &running,
            build_client_csr_at(name, 50_000),
            &["running"],
            &["recover"],
        );
    }
}

#[test]
fn an_unmatched_name_gets_the_step_that_fits() {
    let (empty, node) = (DecisionFixture::default(), build_node("other", START, &[]));
    assert_hold_text(
        &empty,
        build_client_csr("other"),
        &["hosts --import"],
        &["annotation"],
    );
    assert_hold_text(
        &empty.with_objects([node.clone()]),
        build_client_csr("new"),
        &["hosts --export"],
        &["annotation"],
    );
    let unreachable = empty.with_objects([mark_unreachable(node, START)]);
    assert_hold_text(
        &unreachable,
        build_client_csr("other"),
        &["approve --recover --wait"],
        &[],
    );

    let (hosts, csr) = (
        DecisionFixture::new_with_two_hosts(),
        build_serving_csr("other", &["192.0.2.20", "192.0.2.99"]),
    );
    assert_hold_text(
        &hosts,
        csr.clone(),
        &["the name other and the addresses 192.0.2.99"],
        &["nodeRef"],
    );
    let command = "metal-0 metal-csr-approver/names=other metal-csr-approver/addresses=192.0.2.99";
    assert_hold_text(
        &hosts.set_field("Machine", "status.nodeRef.name", "other"),
        csr,
        &["status.nodeRef", command],
        &[],
    );
}

#[test]
fn a_hold_names_the_annotation_that_causes_it() {
    let annotate = |key, value| {
        DecisionFixture::new_with_two_hosts()
            .edit_object("BareMetalHost", |host| host.with_annotation(key, value))
    };
    let joined = annotate("names", "master").with_objects([build_node("master", START, &[])]);
    assert_hold_text(
        &joined,
        build_client_csr("worker-0"),
        &["annotation metal-csr-approver/names of BareMetalHost metal-0"],
        &[],
    );
    assert_hold_text(
        &annotate("names", "alias"),
        build_serving_csr("worker-1", &["alias"]),
        &["metal-csr-approver/names declares"],
        &[],
    );
    let expected = "remove it from BareMetalHost metal-0 metal-csr-approver/addresses";
    assert_hold_text(
        &annotate("addresses", "192.0.2.21"),
        build_serving_csr("worker-1", &["192.0.2.21"]),
        &[expected],
        &[],
    );
}

#[test]
fn a_failed_machine_and_a_paused_host_are_named_as_such() {
    let (hosts, csr) = (
        DecisionFixture::new_with_two_hosts(),
        build_client_csr("metal-0"),
    );
    assert_hold_text(
        &hosts.set_field("Machine", "status.phase", "Failed"),
        csr.clone(),
        &["delete the Machine"],
        &["correct that field"],
    );
    let stateless = hosts.set_field("BareMetalHost", "status", json!({}));
    assert_hold_text(
        &stateless,
        csr.clone(),
        &["no status.provisioning.state"],
        &["paused", "\"\""],
    );
    let paused = stateless.set_field(
        "BareMetalHost",
        "metadata.annotations",
        json!({"baremetalhost.metal3.io/paused": ""}),
    );
    assert_hold_text(
        &paused,
        csr,
        &["is paused", "remove that annotation"],
        &["\"\""],
    );
}

#[test]
fn a_second_address_of_a_family_may_be_a_vip() {
    let hosts = DecisionFixture::new_with_two_hosts();
    assert_hold_text(
        &hosts,
        build_serving_csr("worker-0", &["192.0.2.20", "192.0.2.99"]),
        &["Do not declare a VIP"],
        &[],
    );
    assert_hold_text(
        &hosts,
        build_serving_csr("worker-0", &["192.0.2.99"]),
        &["declare it"],
        &["VIP"],
    );
}

#[test]
fn a_recoverable_host_is_not_told_to_resolve_other_reasons_first() {
    let node = mark_unreachable(
        build_node("worker-0", after_minutes(12), &[]),
        after_minutes(30),
    );
    let deleted = DecisionFixture::new_with_two_hosts().set_field(
        "Machine",
        "status.nodeRef.name",
        "worker-0",
    );
    for fixture in [deleted.with_objects([node]), deleted] {
        let csr = build_client_csr_at("worker-0", 50_000);
        assert!(fixture.decide_csr(csr.clone()).contains("JoinWindowClosed"));
        assert_hold_text(
            &fixture,
            csr,
            &["authorize its recovery"],
            &["other reasons first"],
        );
    }
}
