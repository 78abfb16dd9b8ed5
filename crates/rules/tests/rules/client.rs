//! First client requests: not joined, in time, and one name a host.

use fixtures::{
    decision::{DecisionFixture, build_client_csr_at},
    *,
};
use jiff::SignedDuration;
use serde_json::json;

const FQDN: &str = "worker-0.ocp.lab.example";

#[test]
fn a_host_with_a_node_has_joined() {
    let joined =
        DecisionFixture::new_with_two_hosts().with_objects([HostFixture::new(0).build_node()]);
    assert_eq!(
        joined.decide_csr(build_client_csr_at(FQDN, 20)),
        "NodeExists"
    );
    assert_eq!(
        joined.decide_csr(build_client_csr_at("worker-0", 20)),
        "HostAlreadyJoined"
    );
    assert_eq!(
        joined.decide_csr(build_client_csr_at("metal-0", 20)),
        "HostAlreadyJoined"
    );
    assert_eq!(
        joined.decide_csr(build_client_csr_at("worker-1", 20)),
        "approve"
    );
}

#[test]
fn a_node_that_matches_a_host_ambiguously_still_counts() {
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_objects(
            HostFixture::new(2)
                .with_hostname("worker-0.b.example")
                .build_ipi_objects(),
        )
        .with_objects([HostFixture::new(0).build_node()]);
    assert_eq!(
        fixture.decide_csr(build_client_csr_at("worker-0.b.example", 20)),
        "HostAlreadyJoined"
    );
}

#[test]
fn a_node_ref_holds_a_csr_unless_its_node_is_older_than_the_installation() {
    let linked = DecisionFixture::new_with_two_hosts().set_field(
        "Machine",
        "status.nodeRef",
        json!({"kind": "Node", "name": "other"}),
    );
    assert_eq!(
        linked.decide_csr(build_client_csr_at(FQDN, 20)),
        "HostAlreadyJoined"
    );
    assert_eq!(
        linked
            .with_objects([build_node("other", after_minutes(12), &[])])
            .decide_csr(build_client_csr_at(FQDN, 20)),
        "HostAlreadyJoined"
    );
    assert_eq!(
        linked
            .with_objects([build_node("other", after_minutes(-60), &[])])
            .decide_csr(build_client_csr_at(FQDN, 20)),
        "approve"
    );
}

#[test]
fn the_window_runs_from_the_start_of_provisioning_to_two_hours_after_the_latest_step() {
    let (fixture, second) = (
        DecisionFixture::new_with_two_hosts(),
        SignedDuration::from_secs(1),
    );
    for (time, expected) in [
        (after_minutes(0) - 11 * second, "RequestTooEarly"),
        (after_minutes(0) - 10 * second, "approve"),
        (after_minutes(130), "approve"),
        (after_minutes(130) + second, "JoinWindowClosed"),
    ] {
        assert_eq!(
            fixture.decide_csr(with_creation_time(build_client_csr(FQDN), time)),
            expected,
            "{time}"
        );
    }
    assert_eq!(
        fixture
            .with_policy("joinWindow: 1d")
            .decide_csr(build_client_csr_at(FQDN, 1000)),
        "approve"
    );
    assert_eq!(
        fixture
            .with_policy("joinWindow: 5m")
            .decide_csr(build_client_csr_at(FQDN, 16)),
        "JoinWindowClosed"
    );
    assert_eq!(
        fixture
            .set_field("Machine", "metadata.creationTimestamp", after_minutes(100))
            .decide_csr(build_client_csr_at(FQDN, 220)),
        "approve"
    );
}

#[test]
fn without_provisioning_the_newest_object_begins_the_installation() {
    let fixture = DecisionFixture::new_with_two_hosts().set_field(
        "BareMetalHost",
        "status.operationHistory",
        json!(null),
    );
    let outcomes =
        [-6, -5, 115, 116].map(|minute| fixture.decide_csr(build_client_csr_at(FQDN, minute)));
    assert_eq!(
        outcomes,
        ["RequestTooEarly", "approve", "approve", "JoinWindowClosed"]
    );
}

#[test]
fn a_retry_is_in_time_when_an_earlier_valid_csr_for_its_name_was() {
    let after = |earlier| {
        DecisionFixture::new_with_two_hosts()
            .with_objects([earlier])
            .decide_csr(build_client_csr_at(FQDN, 900))
    };
    assert_eq!(after(build_client_csr_at(FQDN, 11)), "approve");
    assert_eq!(
        after(with_condition(build_client_csr_at(FQDN, 11), "Approved")),
        "JoinWindowClosed"
    );
    assert_eq!(
        after(with_condition(build_client_csr_at(FQDN, 11), "Denied")),
        "JoinWindowClosed"
    );
    assert_eq!(
        after(build_client_csr_at(FQDN, 11).with_field("spec.username", "someone")),
        "JoinWindowClosed"
    );
    assert_eq!(after(build_client_csr_at(FQDN, -30)), "JoinWindowClosed");
    assert_eq!(after(build_client_csr_at(FQDN, 800)), "JoinWindowClosed");
    assert_eq!(
        after(build_client_csr_at("worker-0", 11)),
        "JoinWindowClosed,HostAlreadyClaimed"
    );
}

#[test]
fn a_listed_host_may_join_until_its_deadline() {
    let listed = |more| {
        DecisionFixture::default().with_policy(&format!("hosts: [{{name: compute-0{more}}}]"))
    };
    assert_eq!(
        listed("").decide_csr(build_client_csr_at("compute-0", 1_000_000)),
        "JoinWindowClosed"
    );
    let fixture = listed(", joinUntil: 2026-06-01T13:00:00Z");
    assert_eq!(
        fixture.decide_csr(build_client_csr_at("compute-0", 60)),
        "approve"
    );
    assert_eq!(
        fixture.decide_csr(build_client_csr_at("compute-0", 61)),
        "JoinWindowClosed"
    );
}

#[test]
fn the_newest_valid_csr_names_the_host_and_all_under_that_name_pass() {
    let csrs = [
        build_client_csr_at(FQDN, 11),
        build_client_csr_at("worker-0", 12),
        build_client_csr_at(FQDN, 13),
        build_client_csr_at("metal-0", 14).with_field("spec.usages", ["any"]),
    ];
    let outcomes = DecisionFixture::new_with_two_hosts()
        .with_objects(csrs.clone())
        .decide_all();
    let outcomes = csrs.map(|csr| outcomes[csr.get_name()].clone());
    assert_eq!(
        outcomes,
        [
            "approve",
            "HostAlreadyClaimed",
            "approve",
            "WrongUsages,HostAlreadyClaimed"
        ]
    );
}

#[test]
fn an_approval_keeps_the_host_for_one_installation() {
    let approved = |minute| {
        DecisionFixture::new_with_two_hosts().with_objects([with_condition(
            build_client_csr_at("worker-0", minute),
            "Approved",
        )])
    };
    assert_eq!(
        approved(11).decide_csr(build_client_csr_at(FQDN, 20)),
        "HostAlreadyClaimed"
    );
    assert_eq!(
        approved(11).decide_csr(build_client_csr_at("worker-0", 20)),
        "approve"
    );
    assert_eq!(
        approved(-30).decide_csr(build_client_csr_at(FQDN, 20)),
        "approve"
    );
}

#[test]
fn a_csr_from_before_the_node_joined_is_a_leftover() {
    let joined =
        DecisionFixture::new_with_two_hosts().with_objects([HostFixture::new(0).build_node()]);
    assert_eq!(
        joined.decide_csr(build_client_csr_at(FQDN, 11)),
        "ignore Leftover"
    );
    assert_eq!(
        joined.decide_csr(build_client_csr_at("worker-0", 11)),
        "ignore Leftover"
    );
    let back = joined.set_field(
        "Node",
        "status.conditions.0.lastTransitionTime",
        after_minutes(5000),
    );
    assert_eq!(
        back.decide_csr(build_client_csr_at(FQDN, 4990)),
        "ignore Leftover"
    );
    assert_eq!(
        back.decide_csr(build_client_csr_at(FQDN, 5010)),
        "NodeExists,JoinWindowClosed"
    );
}

#[test]
fn a_csr_outside_the_limits_neither_claims_a_host_nor_starts_retries() {
    let too_long =
        |name, minute| build_client_csr_at(name, minute).with_field("spec.expirationSeconds", 7200);
    for (limits, rival) in [
        ("maxLifetime: 1h", too_long("metal-0", 12)),
        (
            "namePattern: 'worker.*'",
            build_client_csr_at("metal-0", 12),
        ),
    ] {
        let fixture = DecisionFixture::new_with_two_hosts().with_objects([rival.clone()]);
        assert_eq!(
            fixture.decide_csr(build_client_csr_at(FQDN, 11)),
            "HostAlreadyClaimed"
        );
        let limited = fixture.with_policy(&format!("limits: {{{limits}}}"));
        assert_eq!(limited.decide_csr(build_client_csr_at(FQDN, 11)), "approve");
        assert_eq!(
            limited
                .with_objects([with_condition(rival, "Approved")])
                .decide_csr(build_client_csr_at(FQDN, 11)),
            "HostAlreadyClaimed"
        );
    }
    let fixture = DecisionFixture::new_with_two_hosts().with_objects([too_long(FQDN, 11)]);
    assert_eq!(
        fixture.decide_csr(build_client_csr_at(FQDN, 900)),
        "approve"
    );
    assert_eq!(
        fixture
            .with_policy("limits: {maxLifetime: 1h}")
            .decide_csr(build_client_csr_at(FQDN, 900)),
        "JoinWindowClosed"
    );
}

#[test]
fn a_csr_with_an_overlong_object_name_is_invalid() {
    for (length, expected) in [
        (253, ["HostAlreadyClaimed", "approve"]),
        (254, ["approve", "MalformedRequest,HostAlreadyClaimed"]),
    ] {
        let rival =
            build_client_csr_at("metal-0", 12).with_field("metadata.name", "z".repeat(length));
        let outcomes = DecisionFixture::new_with_two_hosts()
            .with_objects([build_client_csr_at(FQDN, 11), rival])
            .decide_all();
        assert_eq!(outcomes.into_values().collect::<Vec<_>>(), expected);
    }
}
