//! What a recovery authorization waives, and what it does not.

use fixtures::{decision::DecisionFixture, *};
use serde_json::{Value, json};

/// Weeks after the join window closed.
fn build_late_csr(name: &str) -> Value {
    with_creation_time(build_client_csr(name), after_minutes(50_000))
}

fn build_unreachable_fixture() -> DecisionFixture {
    DecisionFixture::new_with_two_hosts().with_objects([
        mark_unreachable(
            build_node("worker-0", after_minutes(12), &[]),
            after_minutes(1000),
        ),
        mark_unreachable(
            build_node("worker-1", after_minutes(12), &[]),
            after_minutes(1000),
        ),
    ])
}

#[test]
fn an_unreachable_node_rejoins_only_by_authorization() {
    let fixture = build_unreachable_fixture();
    assert_eq!(
        fixture.decide_csr(build_late_csr("worker-0")),
        "NodeSilent,JoinWindowClosed"
    );
    assert_eq!(
        fixture
            .with_recovery(&[], &[])
            .decide_csr(build_late_csr("worker-0")),
        "approve"
    );
}

#[test]
fn authorization_can_be_narrowed_to_hosts_or_csrs() {
    for host in [
        "metal-0",
        "openshift-machine-api/metal-0",
        "ocp-metal-0",
        "worker-0",
    ] {
        let fixture = build_unreachable_fixture().with_recovery(&[host], &[]);
        assert_eq!(
            fixture.decide_csr(build_late_csr("worker-0")),
            "approve",
            "{host}"
        );
        assert_eq!(
            fixture.decide_csr(build_late_csr("worker-1")),
            "NodeSilent,JoinWindowClosed",
            "{host}"
        );
    }
    let named = build_late_csr("worker-0");
    let fixture = build_unreachable_fixture().with_recovery(&[], &[&named]);
    assert_eq!(fixture.decide_csr(named), "approve");
    assert_eq!(
        fixture.decide_csr(build_late_csr("worker-0")),
        "NodeSilent,JoinWindowClosed"
    );
}

#[test]
fn permanent_authorization_covers_csrs_up_to_its_deadline() {
    for (until, expected) in [
        (after_minutes(50_000), "approve"),
        (after_minutes(49_999), "NodeSilent,JoinWindowClosed"),
    ] {
        assert_eq!(
            build_unreachable_fixture()
                .with_policy(&format!("recoverUntil: {until}"))
                .decide_csr(build_late_csr("worker-0")),
            expected
        );
        let annotated = build_unreachable_fixture().edit_object("BareMetalHost", |host| {
            host.with_annotation("recover-until", until)
        });
        assert_eq!(annotated.decide_csr(build_late_csr("worker-0")), expected);
        assert_eq!(
            annotated.decide_csr(build_late_csr("worker-1")),
            "NodeSilent,JoinWindowClosed"
        );
    }
    let invalid = build_unreachable_fixture().edit_object("BareMetalHost", |host| {
        host.with_annotation("recover-until", "forever")
    });
    assert_eq!(
        invalid.decide_csr(build_late_csr("worker-0")),
        "NodeSilent,JoinWindowClosed"
    );
}

#[test]
fn authorization_never_covers_a_reporting_node_another_name_an_old_csr_or_a_failed_host() {
    let fixture = build_unreachable_fixture().with_recovery(&[], &[]);
    for status in ["True", "False"] {
        let reporting = fixture.set_field("Node", "status.conditions.0.status", status);
        assert_eq!(
            reporting.decide_csr(build_late_csr("worker-0")),
            "NodeExists,JoinWindowClosed"
        );
    }
    assert_eq!(
        fixture.decide_csr(build_late_csr("worker-0.ocp.lab.example")),
        "HostAlreadyJoined,JoinWindowClosed"
    );
    assert_eq!(
        fixture.decide_csr(with_creation_time(
            build_client_csr("worker-0"),
            after_minutes(1000)
        )),
        "NodeSilent,JoinWindowClosed"
    );
    assert_eq!(
        fixture
            .set_field("Machine", "status.phase", "Failed")
            .decide_csr(build_late_csr("worker-0")),
        "HostNotLive"
    );
    assert_eq!(
        fixture.decide_csr(build_late_csr("unlisted")),
        "NoMatchingHost"
    );
}

#[test]
fn a_host_whose_node_was_deleted_rejoins_under_any_of_its_names() {
    let fixture = DecisionFixture::new_with_two_hosts().set_field(
        "Machine",
        "status.nodeRef",
        json!({"name": "worker-0"}),
    );
    assert_eq!(
        fixture.decide_csr(build_late_csr("metal-0")),
        "HostAlreadyJoined,JoinWindowClosed"
    );
    assert_eq!(
        fixture
            .with_recovery(&[], &[])
            .decide_csr(build_late_csr("metal-0")),
        "approve"
    );
    assert_eq!(
        fixture
            .with_recovery(&[], &[])
            .decide_csr(with_creation_time(
                build_client_csr("metal-0"),
                after_minutes(-30)
            )),
        "HostAlreadyJoined,RequestTooEarly"
    );
}

#[test]
fn a_redirected_node_ref_does_not_block_recovery() {
    let fixture = DecisionFixture::new_with_two_hosts()
        .set_field("Machine", "status.nodeRef", json!({"name": "worker-1"}))
        .with_objects([build_node("worker-1", after_minutes(12), &[])]);
    assert_eq!(
        fixture.decide_csr(build_client_csr("worker-0")),
        "HostAlreadyJoined"
    );
    assert_eq!(
        fixture
            .with_recovery(&["metal-0"], &[])
            .decide_csr(build_client_csr("worker-0")),
        "approve"
    );
}

#[test]
fn only_naming_the_csr_overrides_an_earlier_claim() {
    let (claimed, renamed) = (
        DecisionFixture::new_with_two_hosts()
            .with_objects([with_condition(build_client_csr("worker-0"), "Approved")]),
        build_late_csr("metal-0"),
    );
    assert_eq!(
        claimed
            .with_recovery(&["metal-0"], &[])
            .decide_csr(renamed.clone()),
        "HostAlreadyClaimed"
    );
    assert_eq!(
        claimed.with_recovery(&[], &[&renamed]).decide_csr(renamed),
        "approve"
    );
}
