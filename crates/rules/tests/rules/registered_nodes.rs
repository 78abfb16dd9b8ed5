//! `trustRegisteredNodes`.

use fixtures::{decision::DecisionFixture, *};
use metal_csr_approver_rules::model::lookup::{Lookup, LookupResult};

const POLICY: &str =
    "trustRegisteredNodes: true\naddressRanges: [198.51.100.16/28]\ndomains: [lab.example]\n";

fn build_fixture(node_name: &str) -> DecisionFixture {
    let nodes = [
        build_node(node_name, START, &["198.51.100.20"]),
        build_node("b", START, &["198.51.100.21"]),
    ];
    DecisionFixture::new_with_two_hosts()
        .with_objects(nodes)
        .with_policy(POLICY)
}

fn decide_own_csr(fixture: &DecisionFixture, node_name: &str) -> String {
    fixture.decide_csr(build_serving_csr(node_name, &[node_name, "198.51.100.20"]))
}

#[test]
fn a_node_gets_its_own_name_and_a_free_address_in_a_range() {
    let fixture = build_fixture("a");
    for (san, expected) in [
        ("a", "approve"),
        ("a.lab.example", "approve"),
        ("198.51.100.22", "approve"),
        ("198.51.100.21", "AddressOfAnotherNode"),
        ("198.51.100.1", "AddressNotInInventory"),
        ("192.0.2.20", "AddressOfAnotherHost"),
        (API_VIP, "ReservedAddress"),
        ("b", "NameOfAnotherNode"),
        ("worker-0", "NameOfAnotherHost"),
        ("a1", "NameNotInInventory"),
        ("a.bank.example", "NameNotInInventory"),
    ] {
        assert_eq!(
            fixture.decide_csr(build_serving_csr("a", &[san])),
            expected,
            "{san}"
        );
    }
    assert_eq!(
        decide_own_csr(&fixture, "c"),
        "NoMatchingHost",
        "no such Node"
    );
    assert_eq!(
        decide_own_csr(
            &fixture.with_policy("addressRanges: [198.51.100.16/28]"),
            "a"
        ),
        "NoMatchingHost"
    );
}

#[test]
fn two_nodes_with_one_first_label_get_no_variant_of_it() {
    let fixture =
        build_fixture("a.lab.example").with_objects([build_node("a.ocp.lab.example", START, &[])]);
    assert_eq!(decide_own_csr(&fixture, "a.lab.example"), "approve");
    assert_eq!(
        fixture.decide_csr(build_serving_csr("a.lab.example", &["a"])),
        "NameNotInInventory"
    );
}

#[test]
fn its_name_is_one_label_under_a_trusted_domain_or_matches_the_pattern() {
    for (name, expected) in [
        ("a.lab.example", "approve"),
        ("www.bank.example", "NoMatchingHost"),
        ("a.b.lab.example", "NoMatchingHost"),
        ("localhost", "PlaceholderName"),
        ("api.lab.example", "ReservedName"),
    ] {
        assert_eq!(
            decide_own_csr(&build_fixture(name), name),
            expected,
            "{name}"
        );
    }
    let policy = format!("{POLICY}limits: {{namePattern: '.*\\.rack\\.example'}}");
    for (name, expected) in [
        ("a.rack.example", "approve"),
        ("www.bank.example", "NameOutsidePattern"),
    ] {
        assert_eq!(
            decide_own_csr(&build_fixture(name).with_policy(&policy), name),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_node_that_may_be_a_hosts_is_not_covered() {
    let referenced = build_fixture("a").set_field("Machine", "status.nodeRef.name", "a");
    assert_eq!(decide_own_csr(&referenced, "a"), "NoMatchingHost");
    let (name, policy) = (
        "worker-0.rack.example",
        format!("{POLICY}limits: {{namePattern: '.*'}}"),
    );
    assert_eq!(
        decide_own_csr(&build_fixture(name).with_policy(&policy), name),
        "UntrustedDomain"
    );
    let with_dns = build_fixture("a").with_policy(&format!("{POLICY}dnsServers: [192.0.2.1]"));
    assert_eq!(
        decide_own_csr(&with_dns, "a"),
        "NoMatchingHost,LookupPending"
    );
    assert_eq!(
        decide_own_csr(
            &with_dns.with_lookup_result(Lookup::AllPtrRecords, LookupResult::default()),
            "a"
        ),
        "approve"
    );
}

#[test]
fn it_admits_no_client_csr() {
    let node = mark_unreachable(build_node("a", START, &["198.51.100.1"]), after_minutes(1));
    let fixture = DecisionFixture::default()
        .with_objects([node])
        .with_policy(POLICY);
    assert_eq!(fixture.decide_csr(build_client_csr("a")), "NoMatchingHost");
    let recovering = fixture
        .with_recovery(&[], &[])
        .with_objects([build_client_csr("a")]);
    let csr = build_serving_csr("a", &["a.lab.example", "198.51.100.1", "198.51.100.20"]);
    assert_eq!(
        recovering.decide_csr(csr),
        "approve",
        "both kinds of evidence apply"
    );
}
