//! Cluster API providers other than Metal3, and the forms of `metal3.io/v1beta1`.

use fixtures::{decision::*, *};
use serde_json::{Value, json};

const OWNER_NAME: &str = "v1alpha1.tinkerbell.org/ownerName";
const OWNER_NAMESPACE: &str = "v1alpha1.tinkerbell.org/ownerNamespace";

fn build_tinkerbell_fixture() -> DecisionFixture {
    let hosts = [0, 1].map(HostFixture::new);
    DecisionFixture::new_openshift(
        hosts
            .iter()
            .flat_map(|host| host.build_tinkerbell_objects("v1beta2")),
    )
}

fn set_owner_label(fixture: &DecisionFixture, label: &str, value: Value) -> DecisionFixture {
    fixture.edit_object("Hardware", |mut hardware| {
        hardware["metadata"]["labels"][label] = value;
        hardware
    })
}

#[test]
fn hardware_gives_its_machine_names_and_addresses() {
    let host = HostFixture::new(0);
    for version in ["v1beta1", "v1beta2"] {
        let fixture = DecisionFixture::new_openshift(host.build_tinkerbell_objects(version));
        assert_eq!(fixture.decide_csr(host.build_client_csr()), "approve");
        assert_eq!(fixture.decide_csr(host.build_serving_csr()), "approve");
    }
    let fixture = build_tinkerbell_fixture().set_field(
        "Hardware",
        "spec.interfaces.0.dhcp.hostname",
        "dhcp-0",
    );
    for name in ["worker-0", "dhcp-0"] {
        assert_eq!(fixture.decide_csr(build_client_csr(name)), "approve");
    }
    assert_eq!(
        fixture.decide_csr(build_serving_csr(
            "worker-0",
            &["2001:db8:1::5054:ff:fe00:0"]
        )),
        "approve"
    );
    assert_eq!(
        fixture.decide_csr(build_serving_csr("worker-0", &["192.0.2.21"])),
        "AddressOfAnotherHost"
    );
    assert_eq!(
        fixture.decide_csr(build_client_csr("hw-metal-0")),
        "NoMatchingHost"
    );
    assert_eq!(
        fixture.decide_csr(build_client_csr_at("worker-0", 200)),
        "JoinWindowClosed"
    );
}

#[test]
fn hardware_cannot_join_without_the_machine_of_its_owner() {
    let (fixture, csr) = (build_tinkerbell_fixture(), build_client_csr("worker-0"));
    assert_eq!(
        fixture.decide_after_deleting("Machine", &csr),
        "HostNotLive"
    );
    for label in [OWNER_NAME, OWNER_NAMESPACE] {
        for value in [Value::Null, json!("other")] {
            assert_eq!(
                set_owner_label(&fixture, label, value).decide_csr(csr.clone()),
                "HostNotLive",
                "{label}"
            );
        }
    }
    let other_provider =
        fixture.set_field("Machine", "spec.infrastructureRef.kind", "ProxmoxMachine");
    assert_eq!(other_provider.decide_csr(csr), "HostNotLive");
}

#[test]
fn a_tinkerbell_machine_cannot_join_before_it_has_hardware() {
    let (fixture, csr) = (build_tinkerbell_fixture(), build_client_csr("capi-metal-0"));
    assert_eq!(fixture.decide_csr(csr.clone()), "approve");
    assert_eq!(
        fixture.decide_after_deleting("Hardware", &csr),
        "HostNotLive"
    );
}

#[test]
fn two_hardware_objects_of_one_owner_are_no_evidence() {
    let fixture = set_owner_label(
        &build_tinkerbell_fixture(),
        OWNER_NAME,
        json!("infra-metal-1"),
    );
    for name in ["worker-0", "worker-1"] {
        assert_eq!(
            fixture.decide_csr(build_client_csr(name)),
            "UnreadableObject"
        );
    }
}

#[test]
fn hardware_belongs_to_the_cluster_of_its_machine() {
    let (fixture, csr) = (build_tinkerbell_fixture(), build_client_csr("worker-0"));
    assert_eq!(
        fixture.with_cluster_name("lab").decide_csr(csr.clone()),
        "approve"
    );
    assert_eq!(
        fixture.with_cluster_name("other").decide_csr(csr),
        "HostOfAnotherCluster"
    );
}

#[test]
fn hardware_keeps_none_of_its_user_data() {
    let hardware = HostFixture::new(0)
        .build_tinkerbell_objects("v1beta2")
        .remove(0);
    assert!(hardware.to_string().contains("SECRET"));
    let pruned: metal_csr_approver_rules::parse::PrunedValue =
        serde_json::from_value(hardware).unwrap();
    assert!(!format!("{pruned:?}").contains("SECRET"), "{pruned:?}");
}

#[test]
fn an_infrastructure_name_matches_in_the_object_name_tier() {
    let machine = HostFixture::new(0).build_provider_machine("v1beta2", "OtherMachine");
    let fixture = DecisionFixture::new_openshift([machine]);
    for name in ["infra-metal-0", &format!("infra-metal-0.{DOMAIN}")] {
        assert_eq!(fixture.decide_csr(build_client_csr(name)), "approve");
    }
    assert_eq!(
        fixture.decide_csr(build_client_csr("infra-metal-0.other.example")),
        "UntrustedDomain"
    );
    let joined = fixture.with_objects([build_node("capi-metal-0", after_minutes(5), &[])]);
    assert_eq!(
        joined.decide_csr(build_client_csr("infra-metal-0")),
        "HostAlreadyJoined"
    );

    let named_host = HostFixture::new(1).with_hostname("infra-metal-0");
    let matched_host = fixture
        .with_objects(named_host.build_ipi_objects())
        .inspect_decision(build_client_csr("infra-metal-0"), |decision| {
            decision.host.unwrap().get_key().name.clone()
        });
    assert_eq!(matched_host, named_host.name);
}

/// The address types are those that each provider's controller writes.
#[test]
fn machines_of_other_providers_need_only_their_status_addresses() {
    let (name, address) = ("vm-0", "192.0.2.20");
    let fqdn = format!("{name}.{DOMAIN}");
    for (kind, entries) in [
        (
            "ProxmoxMachine",
            vec![("Hostname", name), ("InternalIP", address)],
        ),
        (
            "MaasMachine",
            vec![
                ("ExternalDNS", &fqdn),
                ("InternalDNS", &fqdn),
                ("ExternalIP", address),
            ],
        ),
        (
            "KubevirtMachine",
            vec![
                ("Hostname", name),
                ("InternalIP", address),
                ("InternalDNS", name),
            ],
        ),
        (
            "VSphereMachine",
            vec![("ExternalIP", address), ("InternalDNS", name)],
        ),
    ] {
        let entries: Vec<_> = entries
            .iter()
            .map(|(kind, value)| json!({"type": kind, "address": value}))
            .collect();
        let machine = HostFixture::new(0).build_provider_machine("v1beta2", kind);
        let fixture =
            DecisionFixture::new_openshift([machine.with_field("status.addresses", entries)]);
        let csrs = [
            build_client_csr(name),
            build_serving_csr(name, &[name, address]),
            build_serving_csr(name, &[name, "192.0.2.21"]),
            build_client_csr("vm-1"),
        ];
        let expected = [
            "approve",
            "approve",
            "AddressNotInInventory",
            "NoMatchingHost",
        ];
        assert_eq!(csrs.map(|csr| fixture.decide_csr(csr)), expected, "{kind}");
    }
}

#[test]
fn a_v1beta1_host_is_online_by_either_field() {
    let host = HostFixture::new(0);
    let unmanaged = host
        .build_v1beta1_host()
        .with_field("status.provisioning.state", "unmanaged");
    for (spec, expected) in [
        (json!({"powerState": "poweredOn"}), "approve"),
        (json!({"online": true}), "approve"),
        (json!({"powerState": "poweredOff"}), "HostNotLive"),
        (json!({}), "HostNotLive"),
    ] {
        let objects = [
            unmanaged.clone().with_field("spec", &spec),
            host.build_hardware_data(),
        ];
        assert_eq!(
            DecisionFixture::new_openshift(objects).decide_csr(host.build_client_csr()),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn a_v1beta1_consumer_is_identified_by_its_api_group() {
    let host = HostFixture::new(0);
    let machine = host.build_machine();
    for (group, expected) in [
        ("machine.openshift.io", "approve"),
        ("other.example", "HostNotLive"),
    ] {
        let consumer = json!({"apiGroup": group, "kind": "Machine", "name": machine.get_name()});
        let objects = [
            host.build_v1beta1_host()
                .with_field("spec.consumerRef", consumer),
            machine.clone(),
        ];
        assert_eq!(
            DecisionFixture::new_openshift(objects).decide_csr(build_client_csr(&host.name)),
            expected
        );
    }
}
