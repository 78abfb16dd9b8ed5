//! Admission records in decisions.

use fixtures::{
    decision::{DecisionFixture, build_admission_record, build_client_csr_at},
    *,
};

const FQDN: &str = "worker-0.ocp.lab.example";

/// `metal-0` is claimed as `worker-0`, and the CSR that claimed it is deleted.
fn build_claimed_fixture() -> DecisionFixture {
    DecisionFixture::new_with_two_hosts()
        .with_objects([build_admission_record("metal-0", "worker-0", 11)])
}

#[test]
fn a_record_keeps_the_host_after_its_csr_is_deleted() {
    let fixture = build_claimed_fixture();
    let outcomes = ["worker-0", FQDN, "metal-0", "worker-1"]
        .map(|name| fixture.decide_csr(build_client_csr_at(name, 20)));
    assert_eq!(
        outcomes,
        [
            "approve",
            "HostAlreadyClaimed",
            "HostAlreadyClaimed",
            "approve"
        ]
    );
    assert_eq!(
        fixture.decide_after_deleting("ConfigMap", &build_client_csr_at(FQDN, 20)),
        "approve"
    );
}

#[test]
fn a_record_waives_no_other_rule() {
    let (fixture, csr) = (build_claimed_fixture(), |minute| {
        build_client_csr_at("worker-0", minute)
    });
    assert_eq!(fixture.decide_csr(csr(900)), "JoinWindowClosed");
    assert_eq!(
        fixture
            .set_field("Machine", "status.phase", "Failed")
            .decide_csr(csr(20)),
        "HostNotLive"
    );
    let approved_rival = with_condition(build_client_csr_at(FQDN, 12), "Approved");
    assert_eq!(
        fixture.with_objects([approved_rival]).decide_csr(csr(20)),
        "HostAlreadyClaimed"
    );
    let unknown = DecisionFixture::new_with_two_hosts()
        .with_objects([build_admission_record("metal-0", "other", 11)]);
    assert_eq!(
        unknown.decide_csr(build_client_csr("other")),
        "NoMatchingHost"
    );
    assert_eq!(
        unknown.decide_csr(build_serving_csr("other", &["192.0.2.20"])),
        "NoMatchingHost"
    );
    assert_eq!(unknown.decide_csr(csr(20)), "HostAlreadyClaimed");
}

#[test]
fn an_invalid_or_newer_record_holds_client_csrs_of_its_host_only() {
    for (path, value) in [
        ("data.formatVersion", "2"),
        ("data.formatVersion", ""),
        ("data.claim", "{"),
        ("data", "text"),
    ] {
        let fixture = build_claimed_fixture().set_field("ConfigMap", path, value);
        assert_eq!(
            fixture.decide_csr(build_client_csr("worker-0")),
            "UnreadableObject",
            "{path}: {value}"
        );
        assert_eq!(fixture.decide_csr(build_client_csr("worker-1")), "approve");
        assert_eq!(
            fixture.decide_csr(HostFixture::new(0).build_serving_csr()),
            "approve"
        );
        assert!(
            fixture
                .format_remedies(build_client_csr("worker-0"))
                .contains("delete that ConfigMap")
        );
    }
}

#[test]
fn the_name_of_the_hosts_node_outranks_a_record() {
    let node = mark_unreachable(
        build_node(FQDN, after_minutes(12), &[]),
        after_minutes(1000),
    );
    let fixture = build_claimed_fixture()
        .with_objects([node])
        .with_recovery(&[], &[]);
    assert_eq!(
        fixture.decide_csr(build_client_csr_at(FQDN, 2000)),
        "approve"
    );
    assert_eq!(
        fixture.decide_csr(build_client_csr_at("worker-0", 2000)),
        "HostAlreadyJoined,JoinWindowClosed"
    );
}

#[test]
fn a_claim_from_an_earlier_installation_lapses() {
    for (minute, expected) in [(-1, "approve"), (0, "HostAlreadyClaimed")] {
        let fixture = DecisionFixture::new_with_two_hosts()
            .with_objects([build_admission_record("metal-0", "worker-0", minute)]);
        assert_eq!(fixture.decide_csr(build_client_csr(FQDN)), expected);
    }
}

#[test]
fn a_claim_survives_a_change_of_the_hosts_primary_object() {
    let fixture = DecisionFixture::new_with_two_hosts().with_objects([build_admission_record(
        "ocp-metal-0",
        "worker-0",
        11,
    )]);
    assert_eq!(
        fixture.decide_csr(build_client_csr(FQDN)),
        "HostAlreadyClaimed"
    );
}

#[test]
fn only_naming_the_csr_overrides_a_record() {
    let (fixture, csr) = (build_claimed_fixture(), build_client_csr_at(FQDN, 20));
    assert_eq!(
        fixture
            .with_recovery(&["metal-0"], &[])
            .decide_csr(csr.clone()),
        "HostAlreadyClaimed"
    );
    let named = fixture.with_recovery(&[], &[&csr]);
    assert_eq!(named.decide_csr(csr.clone()), "approve");
    assert_eq!(
        named.inspect_decision(csr, |decision| decision.recovery_source),
        Some("--recover")
    );
}
