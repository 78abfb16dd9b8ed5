//! Serving requests: every SAN is the requestor's own.

use fixtures::{decision::DecisionFixture, *};
use serde_json::json;

fn decide_san(fixture: &DecisionFixture, san: &str) -> String {
    fixture.decide_csr(build_serving_csr(
        "worker-0",
        &["worker-0", "192.0.2.20", san],
    ))
}

#[test]
fn every_dns_san_matches_the_requestors_host() {
    let fixture = DecisionFixture::new_with_two_hosts();
    for (san, expected) in [
        ("worker-0.ocp.lab.example", "approve"),
        ("WORKER-0.ocp.lab.example.", "approve"),
        ("metal-0", "approve"),
        ("worker-0.elsewhere.example", "NameNotInInventory"),
        ("worker-1", "NameOfAnotherHost"),
        ("*.ocp.lab.example", "ReservedName"),
        ("api-int.ocp.lab.example", "ReservedName"),
        ("localhost", "PlaceholderName"),
    ] {
        assert_eq!(decide_san(&fixture, san), expected, "{san}");
    }
    assert_eq!(
        decide_san(
            &fixture.with_objects([build_node("metal-0", after_minutes(12), &[])]),
            "metal-0"
        ),
        "NameOfAnotherNode,HostAlreadyJoined"
    );
}

#[test]
fn every_ip_san_is_the_hosts_and_no_others() {
    let fixture = DecisionFixture::new_with_two_hosts();
    for (san, expected) in [
        ("2001:db8:1::20", "approve"),
        ("::ffff:192.0.2.20", "approve"),
        ("2001:db8:1::99", "AddressNotInInventory"),
        ("192.0.2.21", "AddressOfAnotherHost"),
        (API_VIP, "ReservedAddress"),
        ("::ffff:192.0.2.5", "ReservedAddress"),
        ("127.0.0.1", "ReservedAddress"),
        ("fe80::1", "ReservedAddress"),
    ] {
        assert_eq!(decide_san(&fixture, san), expected, "{san}");
    }
    let uncompressed = fixture.set_field(
        "BareMetalHost",
        "status.hardware.nics.1.ip",
        "2001:0DB8:0001:0:0:0:0:0099",
    );
    assert_eq!(decide_san(&uncompressed, "2001:db8:1::99"), "approve");
}

#[test]
fn a_reserved_address_is_held_even_when_inventory_has_it() {
    assert_eq!(
        decide_san(
            &DecisionFixture::new_with_two_hosts().set_field(
                "BareMetalHost",
                "status.hardware.nics.1.ip",
                API_VIP
            ),
            API_VIP
        ),
        "ReservedAddress"
    );
    assert_eq!(
        decide_san(
            &DecisionFixture::new_with_two_hosts().with_policy("reservedAddresses: [192.0.2.20]"),
            "worker-0"
        ),
        "ReservedAddress"
    );
}

#[test]
fn what_a_kubelet_writes_is_no_evidence() {
    let reporting = DecisionFixture::new_with_two_hosts().with_objects([build_node(
        "worker-0",
        after_minutes(12),
        &["192.0.2.99"],
    )
    .with_annotation("addresses", "192.0.2.99")]);
    assert_eq!(
        decide_san(&reporting, "192.0.2.99"),
        "AddressNotInInventory"
    );
    let redirected = DecisionFixture::new_with_two_hosts().set_field(
        "Machine",
        "status.nodeRef",
        json!({"name": "unlisted"}),
    );
    assert_eq!(
        redirected.decide_csr(build_serving_csr("unlisted", &["192.0.2.20"])),
        "NoMatchingHost"
    );
}

#[test]
fn a_declared_address_outranks_an_inspected_one() {
    for kind in ["BareMetalHost", "Machine"] {
        let fixture = DecisionFixture::new_with_two_hosts().edit_object(kind, |record| {
            record.with_annotation("addresses", "2001:db8:1::99, 192.0.2.21")
        });
        assert_eq!(
            [
                decide_san(&fixture, "2001:db8:1::99"),
                decide_san(&fixture, "192.0.2.21")
            ],
            ["approve"; 2]
        );
        assert_eq!(
            fixture.decide_csr(HostFixture::new(1).build_serving_csr()),
            "AddressOfAnotherHost"
        );
    }
    let shared = DecisionFixture::new_with_two_hosts().set_field(
        "BareMetalHost",
        "status.hardware.nics.1.ip",
        "192.0.2.21",
    );
    assert_eq!(decide_san(&shared, "192.0.2.21"), "AddressOfAnotherHost");
}

#[test]
fn an_eui_64_address_counts_on_the_hosts_own_networks() {
    let fixture = DecisionFixture::new_openshift(
        [0, 1]
            .into_iter()
            .flat_map(|number| HostFixture::new(number).without_v6().build_ipi_objects()),
    );
    assert_eq!(
        decide_san(&fixture, "2001:db8:1::5054:ff:fe00:0"),
        "approve"
    );
    assert_eq!(
        decide_san(&fixture, "2001:db8:1::5054:ff:fe00:1"),
        "AddressOfAnotherHost"
    );
    assert_eq!(
        decide_san(&fixture, "2001:db8:2::5054:ff:fe00:0"),
        "AddressNotInInventory"
    );
    let on_link = fixture.edit_object("Machine", |machine| {
        machine.with_annotation("addresses", "2001:db8:2::20")
    });
    assert_eq!(
        decide_san(&on_link, "2001:db8:2::5054:ff:fe00:0"),
        "approve"
    );
}

#[test]
fn a_range_offers_only_free_addresses() {
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_policy("addressRanges: [192.0.2.0/24]\nreservedAddresses: [192.0.2.99]")
        .with_objects([
            build_node("worker-0", after_minutes(12), &["192.0.2.50"]),
            build_node("worker-1", after_minutes(12), &["192.0.2.51", "192.0.2.20"]),
        ]);
    for (san, expected) in [
        ("192.0.2.50", "approve"),
        ("192.0.2.51", "AddressOfAnotherNode"),
        ("192.0.2.21", "AddressOfAnotherHost"),
        ("192.0.2.99", "ReservedAddress"),
        (API_VIP, "ReservedAddress"),
        ("2001:db8:1::50", "AddressNotInInventory"),
    ] {
        assert_eq!(decide_san(&fixture, san), expected, "{san}");
    }
}

#[test]
fn limits_hold_what_would_otherwise_pass() {
    let csr = || {
        HostFixture::new(0)
            .build_serving_csr()
            .with_field("spec.expirationSeconds", 7200)
    };
    for (limit, expected) in [
        (r"namePattern: 'worker-\d+\.ocp.*'", "approve"),
        (r"namePattern: 'worker-\d+'", "NameOutsidePattern"),
        ("networks: [192.0.2.0/24, '2001:db8::/32']", "approve"),
        ("networks: [192.0.2.0/24]", "AddressOutsideNetworks"),
        ("maxLifetime: 2h", "approve"),
        ("maxLifetime: 119m", "LifetimeTooLong"),
    ] {
        assert_eq!(
            DecisionFixture::new_with_two_hosts()
                .with_policy(&format!("limits: {{{limit}}}"))
                .decide_csr(csr()),
            expected,
            "{limit}"
        );
    }
}

#[test]
fn the_remedy_declares_what_is_missing_and_keeps_what_was_declared() {
    let fixture = DecisionFixture::new_with_two_hosts().edit_object("BareMetalHost", |host| {
        host.with_annotation("addresses", "192.0.2.77")
    });
    let commands: Vec<_> = fixture.inspect_decision(
        build_serving_csr("worker-0", &["192.0.2.78", "2001:db8:1::78"]),
        analysis::decision_text::list_remedies,
    );
    let expected = "oc annotate --overwrite -n openshift-machine-api \
                    baremetalhosts.metal3.io/metal-0 \
                    metal-csr-approver/addresses=192.0.2.77,192.0.2.78,2001:db8:1::78";
    assert!(
        commands.len() == 1 && commands[0].ends_with(&format!("declare them: {expected}")),
        "{commands:?}"
    );
}

#[test]
fn a_start_end_range_includes_both_bounds() {
    let fixture =
        DecisionFixture::new_with_two_hosts().with_policy("addressRanges: [192.0.2.50-192.0.2.60]");
    let outcomes = [
        "192.0.2.49",
        "192.0.2.50",
        "192.0.2.60",
        "192.0.2.61",
        "::c000:232",
    ]
    .map(|san| decide_san(&fixture, san));
    assert_eq!(
        outcomes,
        [
            "AddressNotInInventory",
            "approve",
            "approve",
            "AddressNotInInventory",
            "AddressNotInInventory"
        ]
    );
}
