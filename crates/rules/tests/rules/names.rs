//! How a requested name matches its host.

use fixtures::{decision::DecisionFixture, *};

fn build_fixture_with_hostname(hostname: &str) -> DecisionFixture {
    DecisionFixture::new_openshift(
        HostFixture::new(0)
            .with_hostname(hostname)
            .build_ipi_objects(),
    )
}

fn find_host_name(fixture: &DecisionFixture, name: &str) -> Option<String> {
    fixture.inspect_decision(build_client_csr(name), |decision| {
        decision
            .host
            .map(|host| host.get_primary_record().key.name.to_string())
    })
}

#[test]
fn a_name_matches_whole_or_by_its_first_label_under_a_trusted_domain() {
    for (inventory, requested, expected) in [
        ("worker-0", "worker-0", "approve"),
        ("worker-0", "worker-0.ocp.lab.example", "approve"),
        ("worker-0.ocp.lab.example", "worker-0", "approve"),
        (
            "worker-0.dhcp.example",
            "worker-0.ocp.lab.example",
            "approve",
        ),
        ("worker-0.dhcp.example", "worker-0.dhcp.example", "approve"),
        ("Worker-0.DHCP.example.", "worker-0.dhcp.example", "approve"),
        ("worker-0", "worker-0.dhcp.example", "UntrustedDomain"),
        ("worker-0", "worker-0.lab.example", "UntrustedDomain"),
        (
            "worker-0",
            "worker-0.sub.ocp.lab.example",
            "UntrustedDomain",
        ),
        (
            "worker-0",
            "worker-0.ocp.lab.example.org",
            "UntrustedDomain",
        ),
        ("worker-1", "worker-10", "NoMatchingHost"),
        ("worker-10", "worker-1", "NoMatchingHost"),
        ("192.0.2.20", "192.0.2.20", "approve"),
        ("192.0.2.20", "192", "NoMatchingHost"),
        (
            "localhost.localdomain",
            "localhost.localdomain",
            "PlaceholderName",
        ),
        ("fedora", "fedora", "PlaceholderName"),
        (
            "localhost.localdomain",
            "metal-0.ocp.lab.example",
            "approve",
        ),
        ("worker-0", "ocp-metal-0", "NoMatchingHost"),
    ] {
        assert_eq!(
            build_fixture_with_hostname(inventory).decide_csr(build_client_csr(requested)),
            expected,
            "{requested} against {inventory}"
        );
    }
}

#[test]
fn the_policy_adds_trusted_domains() {
    let fixture = DecisionFixture::new_with_two_hosts().with_policy("domains: [DHCP.example.]");
    assert_eq!(
        fixture.decide_csr(build_client_csr("worker-0.dhcp.example")),
        "approve"
    );
    assert_eq!(
        fixture.decide_csr(build_client_csr("worker-0.ocp.lab.example")),
        "approve"
    );
    assert_eq!(
        fixture.decide_csr(build_client_csr("worker-0.a.dhcp.example")),
        "UntrustedDomain"
    );
}

#[test]
fn the_first_tier_that_matches_decides() {
    let fixture = build_fixture_with_hostname("rack.a.example").with_objects(
        HostFixture::new(1)
            .with_hostname("rack.ocp.lab.example")
            .build_ipi_objects(),
    );
    assert_eq!(
        find_host_name(&fixture, "rack.ocp.lab.example").unwrap(),
        "metal-1"
    );
    assert_eq!(
        fixture.decide_csr(build_client_csr("rack")),
        "AmbiguousName"
    );

    let named_like_an_object = DecisionFixture::new_with_two_hosts().with_objects(
        HostFixture::new(2)
            .with_hostname("metal-0.b.example")
            .build_ipi_objects(),
    );
    assert_eq!(
        find_host_name(&named_like_an_object, "metal-0").unwrap(),
        "metal-2"
    );
}

#[test]
fn a_declared_name_outranks_an_inspected_one() {
    let duplicates = DecisionFixture::new_with_two_hosts().with_objects(
        HostFixture::new(2)
            .with_hostname("worker-0")
            .build_ipi_objects(),
    );
    assert_eq!(
        duplicates.decide_csr(build_client_csr("worker-0")),
        "AmbiguousName"
    );
    let declared = duplicates.edit_object("BareMetalHost", |host| {
        host.with_annotation("names", " alias , worker-0,")
    });
    assert_eq!(find_host_name(&declared, "worker-0").unwrap(), "metal-0");
    assert_eq!(
        declared.decide_csr(build_client_csr("alias.ocp.lab.example")),
        "approve"
    );
}

#[test]
fn reserved_names_are_held_whatever_inventory_says() {
    for name in [
        "api.ocp.lab.example",
        "api-int.ocp.lab.example",
        "console.apps.ocp.lab.example",
        "kubernetes",
        "kubernetes.default.svc.cluster.local",
    ] {
        assert_eq!(
            build_fixture_with_hostname(name).decide_csr(build_client_csr(name)),
            "ReservedName",
            "{name}"
        );
    }
    assert_eq!(
        build_fixture_with_hostname("api-node").decide_csr(build_client_csr("api-node")),
        "approve"
    );
}

#[test]
fn an_approval_names_the_host_and_the_evidence() {
    DecisionFixture::new_with_two_hosts().inspect_decision(
        HostFixture::new(0).build_client_csr(),
        |decision| {
            let message = analysis::decision_text::format_summary(decision);
            assert!(
                message.starts_with("Host openshift-machine-api/metal-0: "),
                "{message}"
            );
            assert!(
                message.contains("worker-0 (BareMetalHost metal-0 status.hardware.hostname)"),
                "{message}"
            );
        },
    );
}
