//! Evidence from DNS and from a node's current certificate, given as lookup results.

use fixtures::{
    decision::{DecisionFixture, format_outcome},
    *,
};
use metal_csr_approver_rules::model::{
    address::Family,
    index::IndexKey,
    lookup::{Lookup, LookupResult},
    name::Name,
};

fn parse_name(text: &str) -> Name {
    Name::parse_node_name(text).unwrap()
}

fn build_address_result(text: &str) -> LookupResult {
    LookupResult {
        addresses: vec![text.parse().unwrap()],
        ..LookupResult::default()
    }
}

fn build_dns_fixture(host: &HostFixture) -> DecisionFixture {
    DecisionFixture::new_openshift(host.build_ipi_objects()).with_policy("dnsServers: [192.0.2.1]")
}

/// The PTR of the host's one address is `rack-7.dhcp.example`.
fn build_unnamed_fixture() -> DecisionFixture {
    let host = HostFixture::new(0).without_v6().with_hostname("localhost");
    let address = host.v4.parse().unwrap();
    let ptr_name = LookupResult {
        ptr_records: vec![(parse_name("rack-7.dhcp.example"), address)],
        ..LookupResult::default()
    };
    build_dns_fixture(&host)
        .with_lookup_result(Lookup::AllPtrRecords, ptr_name.clone())
        .with_lookup_result(Lookup::Reverse(address), ptr_name)
}

#[test]
fn a_csr_that_inventory_decides_requires_no_lookup() {
    let host = HostFixture::new(0);
    for csr in [host.build_client_csr(), host.build_serving_csr()] {
        build_dns_fixture(&host).inspect_decision(csr, |decision| {
            // `required_lookups` is empty for every approval, so check that no result was read
            // either.
            let lookups = [
                Lookup::AllPtrRecords,
                Lookup::Reverse(host.v4.parse().unwrap()),
            ];
            let was_read = |lookup| {
                decision
                    .dependencies
                    .contains(&IndexKey::LookupResult(lookup).to_hash())
            };
            assert_eq!(format_outcome(decision), "approve");
            assert!(decision.required_lookups.is_empty() && !lookups.iter().any(was_read));
        });
    }
}

#[test]
fn no_lookup_starts_from_a_name_that_only_the_requestor_gave() {
    for csr in [
        build_client_csr("lure.example"),
        build_serving_csr("worker-0", &["lure.example", "192.0.2.99"]),
    ] {
        let lookups = build_dns_fixture(&HostFixture::new(0))
            .inspect_decision(csr, |decision| format!("{:?}", decision.required_lookups));
        assert!(
            lookups != "[]" && !lookups.contains("lure") && !lookups.contains("2.99"),
            "{lookups}"
        );
    }
}

#[test]
fn a_confirmed_ptr_names_a_host() {
    assert_eq!(
        build_unnamed_fixture().decide_csr(build_client_csr("rack-7.dhcp.example")),
        "approve"
    );
    assert_eq!(
        build_unnamed_fixture().decide_csr(build_client_csr("rack-8.dhcp.example")),
        "NoMatchingHost,DnsNoSuchName"
    );
    let unanswered = build_unnamed_fixture().with_lookup_result(
        Lookup::AllPtrRecords,
        LookupResult::from_error("timed out".into()),
    );
    assert_eq!(
        unanswered.decide_csr(build_client_csr("rack-7.dhcp.example")),
        "NoMatchingHost,DnsNoAnswer"
    );
    assert_eq!(
        build_dns_fixture(&HostFixture::new(0)).decide_csr(build_client_csr("rack-7.dhcp.example")),
        "NoMatchingHost,LookupPending"
    );
}

#[test]
fn a_label_variant_of_a_ptr_name_needs_every_other_hosts_answer() {
    let decide_request = |fixture: DecisionFixture| {
        fixture.decide_csr(build_serving_csr("metal-0", &["rack-7.ocp.lab.example"]))
    };
    let with_sweep_result = |change: fn(&mut LookupResult)| {
        let mut fixture =
            build_unnamed_fixture().with_objects(HostFixture::new(1).build_ipi_objects());
        change(&mut fixture.lookup_results[0].1);
        fixture
    };
    assert_eq!(decide_request(with_sweep_result(|_| {})), "approve");
    let neighbours = with_sweep_result(|lookup_result| {
        lookup_result.ptr_records.push((
            parse_name("rack-7.ocp.lab.example"),
            "192.0.2.21".parse().unwrap(),
        ));
    });
    assert_eq!(
        decide_request(neighbours),
        "NameNotInInventory,DnsNoSuchName"
    );
    assert_eq!(
        decide_request(with_sweep_result(
            |lookup_result| lookup_result.error = Some("timed out".into())
        )),
        "NameNotInInventory,DnsNoAnswer"
    );
}

#[test]
fn a_draining_host_keeps_its_ptr_name_while_its_node_exists() {
    let (draining, name) = (
        build_unnamed_fixture().set_field("Machine", "status.phase", "Deleting"),
        "rack-7.dhcp.example",
    );
    assert_eq!(
        draining.decide_csr(build_serving_csr(name, &[name])),
        "NoMatchingHost,DnsNoSuchName"
    );
    assert_eq!(
        draining
            .with_objects([build_node(name, after_minutes(12), &[])])
            .decide_csr(build_serving_csr(name, &[name])),
        "approve"
    );
}

#[test]
fn a_ptr_name_is_no_second_identity() {
    let ptr_name =
        || with_creation_time(build_client_csr("rack-7.dhcp.example"), after_minutes(20));
    let own = || with_creation_time(build_client_csr("metal-0"), after_minutes(20));
    assert_eq!(
        build_unnamed_fixture()
            .with_objects([build_node("rack-7.dhcp.example", after_minutes(12), &[])])
            .decide_csr(own()),
        "HostAlreadyJoined"
    );
    assert_eq!(
        build_unnamed_fixture()
            .with_objects([build_node("metal-0", after_minutes(12), &[])])
            .decide_csr(ptr_name()),
        "HostAlreadyJoined"
    );
    assert_eq!(
        build_unnamed_fixture()
            .with_objects([with_condition(ptr_name(), "Approved")])
            .decide_csr(own()),
        "HostAlreadyClaimed"
    );
    assert_eq!(
        build_unnamed_fixture()
            .with_objects([own()])
            .decide_csr(ptr_name()),
        "HostAlreadyClaimed"
    );
}

#[test]
fn the_aaaa_of_a_hosts_name_is_its_address_unless_that_is_reserved() {
    let decide_with_answer = |address| {
        build_unnamed_fixture()
            .with_lookup_result(
                Lookup::Forward(parse_name("rack-7.dhcp.example"), Family::V6),
                build_address_result(address),
            )
            .decide_csr(build_serving_csr(
                "rack-7.dhcp.example",
                &["rack-7.dhcp.example", address],
            ))
    };
    assert_eq!(decide_with_answer("2001:db8:1::77"), "approve");
    assert_eq!(decide_with_answer("2001:db8:1::5"), "ReservedAddress");
}

#[test]
fn a_current_certificate_verifies_the_same_sans_again() {
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_policy("renewal: {caFile: ca.pem}")
        .with_objects([build_node("worker-0", after_minutes(12), &[])]);
    let with_certificate = |lookup_result| {
        fixture.with_lookup_result(Lookup::Certificate(parse_name("worker-0")), lookup_result)
    };
    let decide_request =
        |fixture: &DecisionFixture, san| fixture.decide_csr(build_serving_csr("worker-0", &[san]));
    let current = with_certificate(LookupResult {
        names: vec![parse_name("alias.example")],
        ..build_address_result("192.0.2.99")
    });
    assert_eq!(
        [
            decide_request(&current, "192.0.2.99"),
            decide_request(&current, "alias.example")
        ],
        ["approve"; 2]
    );
    assert_eq!(
        decide_request(&current, "192.0.2.98"),
        "AddressNotInInventory"
    );
    assert_eq!(
        decide_request(
            &current.with_objects([build_node("worker-1", after_minutes(12), &["192.0.2.99"])]),
            "192.0.2.99"
        ),
        "AddressOfAnotherNode"
    );
    assert_eq!(
        decide_request(
            &with_certificate(build_address_result("192.0.2.21")),
            "192.0.2.21"
        ),
        "AddressOfAnotherHost"
    );
    assert_eq!(
        decide_request(
            &with_certificate(LookupResult::from_error("refused".into())),
            "192.0.2.99"
        ),
        "AddressNotInInventory,NoCurrentCertificate"
    );
}
