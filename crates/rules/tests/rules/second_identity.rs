//! A host that already has a Node under another name, known to inventory or not.

use fixtures::{
    decision::{DecisionFixture, build_api_service, build_client_csr_at},
    *,
};
use metal_csr_approver_rules::decision::decide_csr;
use serde_json::Value;

const HELD: &str = "HostAlreadyJoined";

/// `metal-0` as after a restore: its objects are new, and record no provisioning.
fn build_restored_fixture() -> DecisionFixture {
    DecisionFixture::new_with_two_hosts().set_field(
        "BareMetalHost",
        "status.operationHistory",
        Value::Null,
    )
}

fn build_unknown_node(minute: i64, addresses: &[&str]) -> Value {
    build_node("master.other.example", after_minutes(minute), addresses)
}

#[test]
fn an_unknown_node_holds_the_host_whose_node_ref_or_address_it_has() {
    let (fixture, csr) = (build_restored_fixture(), build_client_csr("worker-0"));
    let referenced = fixture.set_field("Machine", "status.nodeRef.name", "master.other.example");
    for held in [
        referenced.with_objects([build_unknown_node(-1000, &[])]),
        fixture.with_objects([build_unknown_node(-1000, &["192.0.2.20"])]),
        fixture.with_objects([build_unknown_node(-1000, &["2001:db8:1::5054:ff:fe00:0"])]),
        fixture.with_objects([build_node(
            "worker-0.other.example",
            after_minutes(-1000),
            &[],
        )]),
    ] {
        assert_eq!(held.decide_csr(csr.clone()), HELD);
        assert!(
            held.inspect_decision(csr.clone(), analysis::decision_text::format_summary)
                .contains(".other.example")
        );
        assert_eq!(held.with_recovery(&[], &[]).decide_csr(csr.clone()), HELD);
        let named = held.with_recovery(&[], &[&csr]);
        assert_eq!(named.decide_csr(csr.clone()), "approve");
        assert_eq!(
            named.inspect_decision(csr.clone(), |decision| decision.recovery_source),
            Some("--recover")
        );
    }
    assert_eq!(
        fixture
            .with_objects([build_unknown_node(-1000, &["192.0.2.99"])])
            .decide_csr(csr.clone()),
        "approve"
    );
    let neighbor = build_node("worker-1", after_minutes(-1000), &["192.0.2.20"]);
    assert_eq!(
        fixture.with_objects([neighbor]).decide_csr(csr),
        "approve",
        "that Node matches a host"
    );
}

#[test]
fn a_host_that_was_provisioned_after_the_unknown_node_may_join() {
    let decide = |fixture: &DecisionFixture, minute| {
        fixture
            .with_objects([build_unknown_node(minute, &["192.0.2.20"])])
            .decide_csr(build_client_csr("worker-0"))
    };
    let provisioned = DecisionFixture::new_with_two_hosts();
    assert_eq!(
        [-1, 0].map(|minute| decide(&provisioned, minute)),
        ["approve", HELD]
    );
    let rebooting = DecisionFixture::new_openshift([HostFixture::new(0).build_agent("lab")])
        .with_cluster_name("lab");
    assert_eq!(
        [9, 10].map(|minute| decide(&rebooting, minute)),
        ["approve", HELD]
    );
    // That stage begins after the Node has joined.
    let done = rebooting.set_field("Agent", "status.progress.currentStage", "Done");
    assert_eq!(
        [-111, -110].map(|minute| decide(&done, minute)),
        ["approve", HELD]
    );
}

#[test]
fn only_the_oldest_node_of_a_host_gets_serving_certificates() {
    let decide = |own_minute: Option<i64>| {
        let own = own_minute.map(|minute| build_node("worker-0", after_minutes(minute), &[]));
        let other = build_node("worker-0.ocp.lab.example", after_minutes(12), &[]);
        let fixture =
            DecisionFixture::new_with_two_hosts().with_objects(own.into_iter().chain([other]));
        fixture.decide_csr(build_serving_csr("worker-0", &["192.0.2.20"]))
    };
    assert_eq!(
        [Some(11), Some(12), Some(13), None].map(decide),
        ["approve", HELD, HELD, HELD]
    );
}

#[test]
fn a_node_with_an_ambiguous_name_holds_no_serving_csr() {
    let namesake = HostFixture::new(2).with_hostname("worker-0").build_host();
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_objects([namesake, build_node("worker-0", START, &[])]);
    assert_eq!(
        fixture.decide_csr(build_serving_csr("metal-0", &["192.0.2.20"])),
        "approve"
    );
}

#[test]
fn an_older_node_holds_a_serving_csr_only_by_a_link_to_its_host() {
    let decide = |objects: Vec<Value>| {
        let own = build_node("metal-0", after_minutes(20), &[]);
        let fixture = DecisionFixture::new_with_two_hosts()
            .with_objects(objects)
            .with_objects([own]);
        fixture.decide_csr(build_serving_csr("metal-0", &["192.0.2.20"]))
    };
    assert_eq!(
        decide(vec![build_node(
            "worker-0.other.example",
            after_minutes(12),
            &[]
        )]),
        HELD
    );
    assert_eq!(
        decide(vec![build_unknown_node(12, &["2001:db8:1::20"])]),
        "approve"
    );
    let namesake = HostFixture::new(2).with_hostname("worker-0").build_host();
    assert_eq!(
        decide(vec![
            namesake,
            build_node("worker-0", START, &["192.0.2.20"])
        ]),
        HELD
    );
}

#[test]
fn the_old_identity_of_a_renamed_host_does_not_get_its_address() {
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_objects([build_unknown_node(12, &["192.0.2.20"])]);
    let csr = build_serving_csr("worker-0", &["192.0.2.20"]);
    assert_eq!(fixture.decide_csr(csr.clone()), HELD);
    assert_eq!(
        fixture
            .with_objects([build_node("worker-0", after_minutes(11), &[])])
            .decide_csr(csr),
        "approve"
    );
}

#[test]
fn an_older_unknown_node_ref_holds_serving_csrs_too() {
    let decide = |own_minute: Option<i64>| {
        let own = own_minute.map(|minute| build_node("metal-0", after_minutes(minute), &[]));
        let fixture = build_restored_fixture().set_field(
            "Machine",
            "status.nodeRef.name",
            "master.other.example",
        );
        let fixture = fixture.with_objects(own.into_iter().chain([build_unknown_node(12, &[])]));
        fixture.decide_csr(build_serving_csr("metal-0", &["192.0.2.20"]))
    };
    assert_eq!(
        [Some(11), Some(12), Some(13), None].map(decide),
        ["approve", "approve", HELD, HELD]
    );
}

#[test]
fn no_declaration_or_range_gives_out_an_address_of_the_api_service() {
    let fixture = DecisionFixture::new_with_two_hosts().with_policy(
        "{addressRanges: ['fd02::/112'], hosts: [{name: worker-0, addresses: [172.30.0.1]}]}",
    );
    for address in ["172.30.0.1", "fd02::1"] {
        let csr = build_serving_csr("worker-0", &[address]);
        assert_eq!(fixture.decide_csr(csr.clone()), "approve");
        let service = build_api_service(&["172.30.0.1", "fd02::1"]);
        assert_eq!(
            fixture.with_objects([service]).decide_csr(csr),
            "ReservedAddress"
        );
    }
}

#[test]
fn serving_csrs_are_held_while_the_api_service_is_unread() {
    let host = HostFixture::new(0);
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_objects([host.build_client_csr(), host.build_serving_csr()]);
    let mut store = fixture.build_store();
    store.set_service_addresses(None);
    let outcomes = store
        .get_csrs()
        .iter()
        .map(|csr| decision::format_outcome(&decide_csr(&store, csr)));
    assert_eq!(
        outcomes.collect::<Vec<_>>(),
        ["approve", "ClusterConfigMissing"]
    );
}

const DHCP_NAME: &str = "worker-0.dhcp.example";

/// `--recover` without `--domain dhcp.example`.
fn build_forgotten_domain_fixture(node_name: &str, created_minute: i64) -> DecisionFixture {
    let node = build_node(node_name, after_minutes(created_minute), &["192.0.2.20"]);
    let objects = [
        mark_unreachable(node, after_minutes(1000)),
        build_client_csr_at(node_name, 2000),
    ];
    DecisionFixture::new_with_two_hosts()
        .with_objects(objects)
        .with_recovery(&[], &[])
}

#[test]
fn a_recovered_node_keeps_the_address_of_its_own_host() {
    let by_label = build_forgotten_domain_fixture(DHCP_NAME, 12);
    let by_reference = build_forgotten_domain_fixture("other", 12).set_field(
        "Machine",
        "status.nodeRef.name",
        "other",
    );
    for (fixture, name) in [(by_label, DHCP_NAME), (by_reference, "other")] {
        let host_id = fixture.inspect_decision(build_client_csr_at(name, 2001), |decision| {
            decision.host.map(ToString::to_string)
        });
        assert_eq!(host_id.as_deref(), Some("openshift-machine-api/metal-0"));
        let decide_san = |san| fixture.decide_csr(build_serving_csr(name, &[san]));
        assert_eq!(decide_san("192.0.2.20"), "approve");
        assert_eq!(decide_san("192.0.2.21"), "AddressOfAnotherHost");
        assert_eq!(
            decide_san("2001:db8:1::20"),
            "AddressNotInInventory",
            "its kubelet never reported that one"
        );
        assert_eq!(decide_san("worker-0"), "NameNotInInventory");
    }
}

#[test]
fn a_reprovisioned_or_contested_host_is_no_recovered_nodes_own() {
    let fixture = build_forgotten_domain_fixture(DHCP_NAME, 12);
    let build_other_node = |name| build_node(name, after_minutes(13), &[]);
    let namesake = HostFixture::new(2).with_hostname("worker-0.second.example");
    for (index, contested) in [
        build_forgotten_domain_fixture(DHCP_NAME, -1),
        fixture.with_objects([build_other_node("worker-0.second.example")]),
        fixture.with_objects([build_other_node("metal-0")]),
        fixture.with_objects([build_other_node("other")]).set_field(
            "Machine",
            "status.nodeRef.name",
            "other",
        ),
        fixture.with_objects([namesake.build_host()]),
    ]
    .iter()
    .enumerate()
    {
        assert_eq!(
            contested.decide_csr(build_serving_csr(DHCP_NAME, &["192.0.2.20"])),
            "AddressOfAnotherHost",
            "{index}"
        );
    }
    let joined_namesake = fixture.with_objects([
        namesake.build_host(),
        build_other_node("worker-0.second.example"),
    ]);
    assert_eq!(
        joined_namesake.decide_csr(build_serving_csr(DHCP_NAME, &["192.0.2.20"])),
        "approve"
    );
}

#[test]
fn except_withholds_the_flag_from_a_host_and_from_its_unmatched_node() {
    let late =
        DecisionFixture::new_with_two_hosts().with_policy("recoverUntil: 2099-01-01T00:00:00Z");
    let machine = HostFixture::new(5).build_provider_machine("v1beta2", "ProxmoxMachine");
    let by_infrastructure_name = DecisionFixture::default()
        .with_objects([machine])
        .with_recovery_except("infra-metal-5");
    assert_eq!(
        by_infrastructure_name.decide_csr(build_client_csr_at("infra-metal-5", 2000)),
        "JoinWindowClosed"
    );
    for selector in [
        "metal-0",
        "openshift-machine-api/metal-0",
        "ocp-metal-0",
        "Worker-0.ocp.lab.example.",
    ] {
        let fixture = late.with_recovery_except(selector);
        assert_eq!(
            fixture.decide_csr(build_client_csr_at("worker-0", 2000)),
            "JoinWindowClosed",
            "{selector}"
        );
        assert_eq!(
            fixture.decide_csr(build_client_csr_at("worker-1", 2000)),
            "approve"
        );
        assert_eq!(
            fixture.decide_csr(build_client_csr("worker-0")),
            "approve",
            "it needs no authorization"
        );
    }
    let decide_except = |selector| {
        let fixture = build_forgotten_domain_fixture(DHCP_NAME, 12).with_recovery_except(selector);
        fixture.decide_csr(build_client_csr_at(DHCP_NAME, 2001))
    };
    assert_eq!(
        [DHCP_NAME, "metal-0", "metal-1", "worker-0.second.example"].map(decide_except),
        ["UntrustedDomain", "UntrustedDomain", "approve", "approve"]
    );
}
