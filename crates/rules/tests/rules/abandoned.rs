//! Client CSRs that their kubelet has replaced, and the end of a series of retries.

use fixtures::{
    decision::{DecisionFixture, build_admission_record, build_client_csr_at},
    *,
};
use serde_json::Value;

const SUPERSEDED: &str = "ignore Superseded";

fn decide_first_csr(others: impl IntoIterator<Item = Value>) -> String {
    DecisionFixture::new_with_two_hosts()
        .with_objects(others)
        .decide_csr(build_client_csr_at("worker-0", 11))
}

#[test]
fn a_valid_csr_from_the_same_requestor_15_minutes_later_supersedes() {
    let later = build_client_csr_at("worker-0", 26);
    assert_eq!(decide_first_csr([later.clone()]), SUPERSEDED);
    assert_eq!(
        decide_first_csr([with_condition(later.clone(), "Approved")]),
        SUPERSEDED
    );
    for other in [
        build_client_csr_at("worker-0", 25),
        build_client_csr_at("worker-1", 26),
        with_condition(later.clone(), "Denied"),
        with_requestor(later.clone(), "system:bootstrap:abcdef"),
        later.with_field("spec.usages", ["server auth"]),
    ] {
        assert_eq!(decide_first_csr([other.clone()]), "approve", "{other}");
    }
}

#[test]
fn a_claim_supersedes_only_once_its_csr_is_collected() {
    let record = build_admission_record("metal-0", "worker-0", 26);
    assert_eq!(decide_first_csr([record.clone()]), SUPERSEDED);
    assert_eq!(
        decide_first_csr([build_admission_record("metal-0", "worker-0", 25)]),
        "approve"
    );
    let claimant = with_requestor(
        build_client_csr_at("worker-0", 26),
        "system:bootstrap:abcdef",
    );
    assert_eq!(
        decide_first_csr([record, claimant.with_field("metadata.name", "csr-deleted")]),
        "approve"
    );
}

#[test]
fn a_named_or_persistent_csr_is_never_superseded() {
    let fixture =
        DecisionFixture::new_with_two_hosts().with_objects([build_client_csr_at("worker-0", 60)]);
    let csr = build_client_csr_at("worker-0", 11);
    assert_eq!(
        fixture.with_recovery(&[], &[]).decide_csr(csr.clone()),
        SUPERSEDED
    );
    assert_eq!(
        fixture.with_recovery(&[], &[&csr]).decide_csr(csr.clone()),
        "approve"
    );
    let named =
        fixture.with_settings(|settings| _ = settings.named_csrs.insert(csr.get_name().into()));
    assert_eq!(named.decide_csr(csr.clone()), "approve");
    assert_eq!(
        fixture.decide_csr(csr.with_field("metadata.name", "node-csr-abc")),
        "approve"
    );
}

#[test]
fn only_a_valid_csr_is_superseded() {
    let fixture = DecisionFixture::new_with_two_hosts();
    let decide_pair = |fixture: &DecisionFixture, node: &str, username: &str| {
        let [first, second] = [11, 26]
            .map(|minute| build_client_csr_at(node, minute).with_field("spec.username", username));
        fixture.with_objects([second]).decide_csr(first)
    };
    assert_eq!(decide_pair(&fixture, "unknown-0", BOOTSTRAPPER), SUPERSEDED);
    assert_eq!(
        decide_pair(&fixture, "worker-0", "someone"),
        "UnknownRequestor"
    );
    let strict = fixture.with_policy("requireHostCredential: true");
    assert_eq!(
        decide_pair(&strict, "worker-0", BOOTSTRAPPER),
        "HostCredentialRequired"
    );
    let invalid = build_client_csr_at("worker-0", 11).with_field("spec.usages", ["server auth"]);
    assert_eq!(
        fixture
            .with_objects([build_client_csr_at("worker-0", 26)])
            .decide_csr(invalid),
        "WrongUsages"
    );
}

#[test]
fn a_recovery_approves_only_the_newest_of_a_days_retries() {
    for node_name in ["worker-0", "unmatched"] {
        let node = mark_unreachable(
            build_node(node_name, after_minutes(12), &[]),
            after_minutes(1000),
        );
        let retries = (0..96).map(|index| build_client_csr_at(node_name, 2000 + 15 * index));
        let fixture = DecisionFixture::new_with_two_hosts().with_objects(retries.chain([node]));
        let outcomes: Vec<_> = fixture
            .with_recovery(&[], &[])
            .decide_all()
            .into_values()
            .collect();
        assert_eq!(
            outcomes,
            [vec![SUPERSEDED; 95], vec!["approve"]].concat(),
            "{node_name}"
        );
    }
}

fn decide_retry(others: impl IntoIterator<Item = Value>, minute: i64) -> String {
    let fixture =
        DecisionFixture::new_with_two_hosts().with_objects([build_client_csr_at("worker-0", 11)]);
    fixture
        .with_objects(others)
        .decide_csr(build_client_csr_at("worker-0", minute))
}

#[test]
fn a_series_of_retries_ends_one_join_window_after_its_admission() {
    let approved = with_condition(build_client_csr_at("worker-0", 300), "Approved");
    let record = build_admission_record("metal-0", "worker-0", 300);
    for admission in [approved.clone(), record] {
        assert_eq!(decide_retry([admission.clone()], 420), "approve");
        assert_eq!(decide_retry([admission], 421), "JoinWindowClosed");
    }
    let later_record = build_admission_record("metal-0", "worker-0", 410);
    assert_eq!(
        decide_retry([approved, later_record], 421),
        "JoinWindowClosed",
        "a record only causes a hold"
    );
    assert_eq!(
        decide_retry([build_admission_record("metal-0", "worker-0", -500)], 421),
        "approve"
    );
}

#[test]
fn a_renewal_ends_a_series_of_retries_at_once() {
    let renewal =
        build_client_csr_at("worker-0", 300).with_field("spec.username", "system:node:worker-0");
    assert_eq!(
        decide_retry([with_condition(renewal, "Approved")], 301),
        "JoinWindowClosed"
    );
}

#[test]
fn a_csr_from_the_moment_of_the_join_is_no_leftover() {
    let node = build_node("worker-0", after_minutes(12), &[]);
    let fixture = DecisionFixture::new_with_two_hosts().with_objects([node]);
    let outcomes =
        [11, 12].map(|minute| fixture.decide_csr(build_client_csr_at("worker-0", minute)));
    assert_eq!(outcomes, ["ignore Leftover", "NodeExists"]);
}
