//! `--recover` for an unreachable Node that matches no host.

use analysis::decision_text::format_summary;
use fixtures::{
    decision::{
        DecisionFixture, build_admission_record, build_client_csr_at, format_outcome,
        parse_json_object,
    },
    *,
};
use metal_csr_approver_rules::{decision::decide_csr, model::resource::Key};
use serde_json::{Value, json};

const ADDRESSES: [&str; 3] = ["198.51.100.1", "2001:db8:2::1", "198.51.100.2"];

fn build_fixture() -> DecisionFixture {
    let node = mark_unreachable(
        build_node("single", after_minutes(12), &ADDRESSES),
        after_minutes(1000),
    );
    DecisionFixture::new_with_two_hosts()
        .with_objects([node])
        .with_recovery(&[], &[])
}

fn build_recovery_csr() -> Value {
    build_client_csr_at("single", 2000)
}

#[test]
fn the_flag_covers_exactly_the_name_of_an_unreachable_node() {
    let (fixture, csr) = (build_fixture(), build_recovery_csr());
    for fixture in [
        fixture.clone(),
        fixture.with_recovery(&["single"], &[]),
        fixture.with_recovery(&[], &[&csr]),
    ] {
        assert_eq!(fixture.decide_csr(csr.clone()), "approve");
    }
    fixture.inspect_decision(csr.clone(), |decision| {
        assert!(
            format_summary(decision).ends_with("its kubelet wrote: 198.51.100.1, 2001:db8:2::1.")
        );
        let keys: Vec<_> = decision.evidence_keys.iter().map(Key::to_string).collect();
        assert!(
            ["Node single", "Lease single"]
                .iter()
                .all(|key| keys.contains(&key.to_string()))
        );
    });
    for other in [
        build_client_csr_at(&format!("single.{DOMAIN}"), 2000),
        build_client_csr_at("single", 1000),
    ] {
        assert_eq!(fixture.decide_csr(other), "NoMatchingHost");
    }
    assert_eq!(
        fixture.decide_csr(with_requestor(csr, "other")),
        "UnknownRequestor,NoMatchingHost"
    );
}

#[test]
fn a_deadline_a_narrowed_flag_or_a_closed_host_leaves_it_held() {
    let (fixture, csr) = (build_fixture(), build_recovery_csr());
    let referenced = fixture.set_field("Machine", "status.nodeRef.name", "single");
    assert_eq!(referenced.decide_csr(csr.clone()), "approve");
    let mut record = build_admission_record("", "single", 0).with_field("data.formatVersion", "2");
    record["metadata"]["name"] =
        json!(metal_csr_approver_rules::model::admission_record::format_record_name("single"));
    assert_eq!(
        fixture.with_objects([record]).decide_csr(csr.clone()),
        "UnreadableObject"
    );
    for (index, fixture) in [
        fixture
            .with_policy("recoverUntil: 2099-01-01T00:00:00Z")
            .with_settings(|settings| settings.recovery = None),
        fixture.with_recovery(&["metal-0"], &[]),
        fixture.with_recovery(&[], &[&build_recovery_csr()]),
        fixture.with_policy("requireHostCredential: true"),
        fixture.with_policy("dnsServers: [127.0.0.1]"),
        fixture.set_field("Node", "status.conditions.0.status", "False"),
        referenced.set_field("Machine", "status.phase", "Failed"),
        referenced.edit_object("Machine", |machine| {
            machine.with_annotation("requestor", "own")
        }),
    ]
    .iter()
    .enumerate()
    {
        assert!(
            fixture
                .decide_csr(csr.clone())
                .starts_with("NoMatchingHost"),
            "case {index}"
        );
    }
}

#[test]
fn a_node_whose_machine_was_not_read_is_not_covered() {
    // Another cluster may have a namespace of the same name, so reading that namespace proves
    // nothing.
    for (key, value, expected_with_machine) in [
        (
            "machine.openshift.io/machine",
            "openshift-machine-api/own",
            "approve",
        ),
        (
            "machine.openshift.io/machine",
            "unread/own",
            "NoMatchingHost",
        ),
        (
            "cluster.x-k8s.io/cluster-namespace",
            "openshift-machine-api",
            "NoMatchingHost",
        ),
    ] {
        let fixture =
            build_fixture().set_field("Node", "metadata.annotations", json!({key: value}));
        assert_eq!(
            fixture.decide_csr(build_recovery_csr()),
            "NoMatchingHost",
            "{key}"
        );
        let summary = fixture.inspect_decision(build_recovery_csr(), format_summary);
        assert!(summary.contains("--recover does not cover it"), "{summary}");

        let host = HostFixture::new(7);
        let machine = host
            .build_machine()
            .with_field("status.nodeRef", json!({"kind": "Node", "name": "single"}));
        let fixture = fixture.with_objects([host.build_consumed_host(&machine), machine]);
        assert_eq!(
            fixture.decide_csr(build_recovery_csr()),
            expected_with_machine,
            "{key}: {value}"
        );
    }
}

#[test]
fn serving_csrs_get_the_name_and_the_first_address_of_each_family() {
    let decide_serving = |fixture: &DecisionFixture, sans: &[&str]| {
        fixture.decide_csr(build_serving_csr("single", sans))
    };
    assert_eq!(
        decide_serving(&build_fixture(), &["single"]),
        "NoMatchingHost"
    );
    let fixture = build_fixture().with_objects([build_recovery_csr()]);
    assert_eq!(
        decide_serving(&fixture, &["single", ADDRESSES[0], ADDRESSES[1]]),
        "approve"
    );
    assert_eq!(
        decide_serving(&fixture, &["other", ADDRESSES[2]]),
        "NameNotInInventory,AddressNotInInventory"
    );
    let service = build_object("v1", "Service", "kubernetes", START)
        .with_field("metadata.namespace", "default")
        .with_field("spec.clusterIP", ADDRESSES[0]);
    for (fixture, expected) in [
        (fixture.with_objects([service]), "ReservedAddress"),
        (
            fixture.with_policy("reservedAddresses: [198.51.100.1]"),
            "ReservedAddress",
        ),
        (
            fixture.with_policy("hosts: [{name: other, addresses: [198.51.100.1]}]"),
            "AddressOfAnotherHost",
        ),
        (
            fixture.with_objects([build_node("other", START, &ADDRESSES)]),
            "AddressOfAnotherNode",
        ),
    ] {
        assert_eq!(decide_serving(&fixture, &[ADDRESSES[0]]), expected);
    }
}

#[test]
fn a_recovered_node_cannot_rewrite_its_addresses() {
    let [first, rewritten] = [0, 2].map(|index| build_serving_csr("single", &[ADDRESSES[index]]));
    for (approver, expected) in [
        ("MetalCSRApprove", ["approve", "AddressNotInInventory"]),
        ("KubectlApprove", ["NoMatchingHost"; 2]),
    ] {
        let client = build_recovery_csr();
        let mut store = build_fixture()
            .with_objects([client.clone(), first.clone(), rewritten.clone()])
            .build_store();
        let approved =
            with_condition(client, "Approved").with_field("status.conditions.0.reason", approver);
        store.upsert_object(parse_json_object(&approved));
        store.upsert_object(parse_json_object(&build_node(
            "single",
            after_minutes(12),
            &ADDRESSES[2..],
        )));
        store.apply_pending_changes();
        let decide = |csr: &Value| {
            format_outcome(&decide_csr(
                &store,
                store.get_csrs().get(csr.get_name()).unwrap(),
            ))
        };
        assert_eq!([&first, &rewritten].map(decide), expected);
    }
}

#[test]
fn a_selector_of_several_hosts_authorizes_none() {
    let namesake = HostFixture::new(0)
        .with_hostname("other")
        .in_namespace("second")
        .build_host();
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_objects([namesake])
        .with_settings(|settings| _ = settings.namespaces.insert("second".into()));
    for (selector, expected) in [
        ("metal-0", "JoinWindowClosed"),
        ("openshift-machine-api/metal-0", "approve"),
    ] {
        assert_eq!(
            fixture
                .with_recovery(&[selector], &[])
                .decide_csr(build_client_csr_at("worker-0", 2000)),
            expected
        );
    }
}
