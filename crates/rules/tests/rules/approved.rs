//! What yields an `Approved`, and what the writer must confirm for it.

use fixtures::{
    decision::{DecisionFixture, build_client_csr_at, parse_json_object},
    *,
};
use metal_csr_approver_rules::{
    decision::{ApprovalResult, RequiredEvidence},
    model::resource::{Key, Kind},
};
use serde_json::Value;

fn get_required_evidence(fixture: &DecisionFixture, csr: &Value) -> Option<RequiredEvidence> {
    let store = fixture.with_objects([csr.clone()]).build_observed_store();
    let Some(ApprovalResult::Approved(approved)) = store.approve_csr(csr.get_name()) else {
        panic!("{} is not approved", csr.get_name());
    };
    approved.get_required_evidence()
}

fn build_recovery_fixture() -> DecisionFixture {
    let node = mark_unreachable(
        build_node("single", START, &["198.51.100.1"]),
        after_minutes(1),
    );
    DecisionFixture::new_with_two_hosts()
        .with_objects([node])
        .with_recovery(&[], &[])
}

#[test]
fn a_held_ignored_or_missing_csr_is_not_approved() {
    let csrs = [
        build_client_csr("unknown-0"),
        with_condition(build_client_csr("worker-0"), "Denied"),
    ];
    let store = DecisionFixture::new_with_two_hosts()
        .with_objects(csrs.clone())
        .build_observed_store();
    for csr in csrs {
        assert!(matches!(
            store.approve_csr(csr.get_name()),
            Some(ApprovalResult::NotApproved(_))
        ));
    }
    assert!(store.approve_csr("missing").is_none());
}

#[test]
fn a_recovered_nodes_serving_csr_awaits_its_client_approval() {
    let (client, serving) = (
        build_client_csr("single"),
        build_serving_csr("single", &["198.51.100.1"]),
    );
    let mut store = build_recovery_fixture()
        .with_objects([client.clone(), serving.clone()])
        .build_observed_store();
    assert!(matches!(
        store.approve_csr(serving.get_name()),
        Some(ApprovalResult::AwaitingClientApproval(_))
    ));
    let approved = with_condition(client, "Approved")
        .with_field("status.conditions.0.reason", "MetalCSRApprove");
    store.upsert_object(parse_json_object(&approved));
    assert!(matches!(
        store.approve_csr(serving.get_name()),
        Some(ApprovalResult::Approved(_))
    ));
}

#[test]
fn a_client_approval_confirms_its_host_its_possible_nodes_and_competing_csrs() {
    let competing = build_client_csr_at("metal-0", 10);
    let settled = with_condition(
        build_client_csr_at("worker-0.ocp.lab.example", -100),
        "Approved",
    );
    let fixture = DecisionFixture::new_with_two_hosts().with_objects([competing.clone(), settled]);
    let required = get_required_evidence(&fixture, &build_client_csr("worker-0")).unwrap();
    let keys: Vec<_> = required.keys.iter().map(Key::to_string).collect();
    for key in [
        "BareMetalHost metal-0",
        "Machine ocp-metal-0",
        "Node worker-0",
        "Node metal-0",
        "DNS cluster",
    ] {
        assert!(keys.contains(&key.to_owned()), "{key} in {keys:?}");
    }
    let competing_keys = std::collections::BTreeSet::from_iter(required.competing_csr_keys);
    assert_eq!(
        competing_keys,
        [Key::from_name(Kind::Csr, competing.get_name())].into()
    );
    assert!(get_required_evidence(&fixture, &HostFixture::new(0).build_serving_csr()).is_none());
}

#[test]
fn a_kind_is_listed_whole_only_if_a_new_object_of_it_could_matter() {
    let list_kinds = |fixture: &DecisionFixture, csr: Value| {
        get_required_evidence(fixture, &csr).unwrap().complete_kinds
    };
    let (fixture, csr) = (
        DecisionFixture::new_with_two_hosts(),
        build_client_csr("worker-0"),
    );
    assert_eq!(list_kinds(&fixture, csr.clone()), [Kind::Agent]);
    assert_eq!(
        list_kinds(&fixture.with_policy("dnsServers: [192.0.2.1]"), csr.clone()),
        [Kind::Agent, Kind::Node]
    );
    let machine_only = DecisionFixture::new_openshift([HostFixture::new(0).build_machine()]);
    assert_eq!(
        list_kinds(&machine_only, csr.clone()),
        [Kind::BareMetalHost, Kind::Agent, Kind::TinkerbellHardware]
    );

    let token_csr = with_requestor(csr, "system:bootstrap:token0");
    assert_eq!(
        list_kinds(&fixture, token_csr.clone()),
        [Kind::Agent, Kind::ClusterApiMachine, Kind::KubeadmConfig]
    );
    let bound = HostFixture::new(0).build_kubeadm_objects("v1beta2", "token0.secretsecretsecr");
    assert_eq!(
        list_kinds(&DecisionFixture::default().with_objects(bound), token_csr),
        [Kind::Agent]
    );

    let kinds = list_kinds(&build_recovery_fixture(), build_client_csr("single"));
    assert!(
        [Kind::HardwareData, Kind::Node]
            .iter()
            .all(|kind| kinds.contains(kind))
            && !kinds.contains(&Kind::Csr)
    );
}
