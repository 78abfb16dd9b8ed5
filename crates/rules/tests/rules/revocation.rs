//! A revoked host credential.

use fixtures::{
    decision::{DecisionFixture, build_admission_record, build_client_csr_at},
    *,
};
use serde_json::{Value, json};

const ACCOUNT: &str = "system:serviceaccount:hosts:metal-0";

fn build_fixture(declared: &str, revocation: &Value) -> DecisionFixture {
    let data = json!({"formatVersion": "1", "revocation": revocation.to_string()});
    DecisionFixture::new_with_two_hosts()
        .edit_object("BareMetalHost", |host| {
            host.with_annotation("requestor", declared)
        })
        .with_objects([build_admission_record("metal-0", "worker-0", 0).with_field("data", data)])
}

/// The outcomes of a client and a serving CSR created at `minute`.
fn decide_both(fixture: &DecisionFixture, username: &str, minute: i64) -> [String; 2] {
    let client = with_requestor(build_client_csr_at("worker-0", minute), username);
    let serving = with_creation_time(
        build_serving_csr("worker-0", &["192.0.2.20"]),
        after_minutes(minute),
    );
    [client, serving].map(|csr| fixture.decide_csr(csr))
}

#[test]
fn a_revocation_holds_every_csr_of_its_host_only() {
    let fixture = build_fixture(
        ACCOUNT,
        &json!({"requestor": ACCOUNT, "time": after_minutes(20)}),
    );
    for minute in [11, 5000] {
        assert_eq!(
            decide_both(&fixture, ACCOUNT, minute),
            ["CredentialRevoked"; 2]
        );
    }
    let shared = build_client_csr_at("worker-0", 30);
    assert_eq!(
        fixture.with_recovery(&[], &[&shared]).decide_csr(shared),
        "CredentialRevoked"
    );
    assert_eq!(fixture.decide_csr(build_client_csr("worker-1")), "approve");
}

#[test]
fn it_holds_another_host_that_declares_the_account_too() {
    let other = HostFixture::new(2)
        .build_host()
        .with_annotation("requestor", ACCOUNT);
    let fixture = build_fixture(
        ACCOUNT,
        &json!({"requestor": ACCOUNT, "time": after_minutes(20)}),
    )
    .with_objects([other]);
    let csr = with_requestor(build_client_csr("worker-2"), ACCOUNT);
    assert_eq!(fixture.decide_csr(csr.clone()), "CredentialRevoked");
    assert_eq!(fixture.decide_after_deleting("ConfigMap", &csr), "approve");
}

#[test]
fn a_new_credential_lifts_it_only_for_later_csrs() {
    let revocation =
        json!({"requestor": ACCOUNT, "time": after_minutes(20), "until": after_minutes(30)});
    let fixture = build_fixture(ACCOUNT, &revocation);
    assert_eq!(decide_both(&fixture, ACCOUNT, 29), ["CredentialRevoked"; 2]);
    assert_eq!(decide_both(&fixture, ACCOUNT, 30), ["approve"; 2]);
}

#[test]
fn it_ends_when_the_host_no_longer_declares_the_account() {
    let revocation = json!({"requestor": ACCOUNT, "time": after_minutes(20)});
    assert_eq!(
        decide_both(&build_fixture("other", &revocation), "other", 30),
        ["approve"; 2]
    );
    let undeclared = build_fixture(ACCOUNT, &revocation).set_field(
        "BareMetalHost",
        "metadata.annotations",
        json!({}),
    );
    let csrs = [
        build_client_csr("worker-0"),
        build_serving_csr("worker-0", &["192.0.2.20"]),
    ];
    assert_eq!(csrs.map(|csr| undeclared.decide_csr(csr)), ["approve"; 2]);
    assert_eq!(
        decide_both(&build_fixture("", &revocation), ACCOUNT, 30)[1],
        "CredentialRevoked"
    );
}

#[test]
fn an_invalid_revocation_holds_every_csr_too() {
    assert_eq!(
        decide_both(&build_fixture(ACCOUNT, &json!({})), ACCOUNT, 30),
        ["UnreadableObject"; 2]
    );
}
