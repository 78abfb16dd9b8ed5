//! How objects become hosts, and which hosts are live and ours.

use fixtures::{decision::DecisionFixture, *};
use serde_json::json;

fn decide_both(fixture: &DecisionFixture) -> [String; 2] {
    let host = HostFixture::new(0);
    [host.build_client_csr(), host.build_serving_csr()].map(|csr| fixture.decide_csr(csr))
}

#[test]
fn any_record_alone_is_a_host_and_together_they_are_one() {
    let host = HostFixture::new(0);
    let uninspected = host.build_host().with_field("status.hardware", json!(null));
    let mut annotated = host.build_machine();
    annotated["metadata"]["annotations"] =
        json!({"metal3.io/BareMetalHost": "openshift-machine-api/metal-0"});
    for objects in [
        vec![host.build_host()],
        vec![host.build_machine()],
        vec![host.build_hardware_data()],
        vec![uninspected, host.build_hardware_data()],
        vec![host.build_host(), annotated],
        [host.build_ipi_objects(), vec![host.build_hardware_data()]].concat(),
        host.build_cluster_api_objects("v1beta1", "lab"),
        host.build_cluster_api_objects("v1beta2", "lab"),
    ] {
        assert_eq!(
            decide_both(&DecisionFixture::new_openshift(objects.clone())),
            ["approve"; 2],
            "{objects:?}"
        );
    }
    assert_eq!(
        DecisionFixture::new_openshift([host.build_host(), host.build_machine()])
            .decide_csr(host.build_client_csr()),
        "AmbiguousName"
    );
}

#[test]
fn a_host_is_live_when_every_record_agrees() {
    let fixture = DecisionFixture::new_with_two_hosts();
    for state in [
        "provisioning",
        "provisioned",
        "externally provisioned",
        "unmanaged",
    ] {
        assert_eq!(
            decide_both(&fixture.set_field("BareMetalHost", "status.provisioning.state", state)),
            ["approve"; 2]
        );
    }
    for (kind, path, value) in [
        ("BareMetalHost", "status.provisioning.state", "available"),
        (
            "BareMetalHost",
            "status.provisioning.state",
            "deprovisioning",
        ),
        (
            "BareMetalHost",
            "status.provisioning.state",
            "a state of the future",
        ),
        (
            "BareMetalHost",
            "metadata.deletionTimestamp",
            "2026-06-01T12:05:00Z",
        ),
        (
            "Machine",
            "metadata.deletionTimestamp",
            "2026-06-01T12:05:00Z",
        ),
        ("Machine", "status.phase", "Failed"),
    ] {
        assert_eq!(
            decide_both(&fixture.set_field(kind, path, value)),
            ["HostNotLive"; 2],
            "{path}: {value}"
        );
    }
    let host = HostFixture::new(0);
    assert_eq!(
        decide_both(&DecisionFixture::new_openshift([host.build_consumed_host(
            &host.build_object("metal3.io/v1alpha1", "HostClaim", "")
        )])),
        ["HostNotLive"; 2]
    );
    assert_eq!(
        decide_both(&DecisionFixture::new_openshift([
            host.build_consumed_host(&host.build_machine())
        ])),
        ["HostNotLive"; 2]
    );
    let waiting = DecisionFixture::new_openshift([host
        .build_machine()
        .with_field("status.addresses", json!(null))]);
    assert_eq!(
        waiting.decide_csr(build_client_csr("ocp-metal-0")),
        "HostNotLive"
    );
}

#[test]
fn a_retired_host_keeps_what_it_has_while_its_node_exists() {
    let (host, draining) = (
        HostFixture::new(0),
        DecisionFixture::new_with_two_hosts().set_field("Machine", "status.phase", "Deleting"),
    );
    let other_hosts_csr = build_serving_csr("worker-1", &[&host.v4]);
    let ranged = draining.with_policy("addressRanges: [192.0.2.0/24]");
    assert_eq!(
        draining
            .with_objects([host.build_node()])
            .decide_csr(host.build_serving_csr()),
        "approve"
    );
    assert_eq!(
        ranged
            .with_objects([host.build_node()])
            .decide_csr(other_hosts_csr.clone()),
        "AddressOfAnotherHost"
    );
    assert_eq!(ranged.decide_csr(other_hosts_csr), "approve");
}

#[test]
fn a_replacement_takes_over_the_name_of_a_retired_host() {
    let new = HostFixture {
        provision_start: after_minutes(600),
        fqdn: HostFixture::new(0).fqdn,
        ..HostFixture::new(2).with_hostname("worker-0")
    };
    let fixture = DecisionFixture::new_with_two_hosts()
        .set_field("BareMetalHost", "status.provisioning.state", "available")
        .with_objects(new.build_ipi_objects());
    assert_eq!(
        fixture.decide_csr(with_creation_time(
            new.build_client_csr(),
            after_minutes(611)
        )),
        "approve"
    );
    assert_eq!(
        fixture
            .with_objects([new.build_node()])
            .decide_csr(new.build_serving_csr()),
        "approve"
    );
}

#[test]
fn a_draining_node_is_not_matched_to_another_host() {
    let neighbour = HostFixture {
        name: "worker-0".into(),
        provision_start: after_minutes(5),
        ..HostFixture::new(2)
    };
    let fixture = DecisionFixture::new_with_two_hosts()
        .set_field("Machine", "status.phase", "Deleting")
        .with_objects(neighbour.build_ipi_objects())
        .with_objects([
            build_node("worker-0", after_minutes(2000), &[]),
            neighbour.build_node(),
        ]);
    assert_eq!(
        fixture.decide_csr(build_serving_csr("worker-0", &["192.0.2.20"])),
        "approve"
    );
    assert_eq!(
        fixture.decide_csr(build_serving_csr("worker-0", &[&neighbour.v4])),
        "AddressOfAnotherHost"
    );
}

#[test]
fn a_spare_does_not_capture_a_node_that_is_older_than_its_host() {
    let host = HostFixture::new(0);
    let spare = HostFixture::new(2)
        .with_hostname(&host.fqdn)
        .build_host()
        .with_field("status.provisioning.state", "available");
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_objects([spare, build_node(&host.fqdn, after_minutes(-60), &[])]);
    assert_eq!(fixture.decide_csr(host.build_serving_csr()), "approve");
    assert_eq!(
        fixture.decide_csr(build_client_csr("worker-0")),
        "HostAlreadyJoined"
    );
}

#[test]
fn only_a_hosts_newest_agent_is_live() {
    let host = HostFixture::new(0);
    let old = host
        .clone()
        .with_hostname("old")
        .build_agent("red")
        .with_field("metadata.name", "z")
        .with_field("metadata.creationTimestamp", after_minutes(-50));
    let fixture = DecisionFixture::new_openshift([host.build_host(), host.build_agent("red"), old])
        .with_cluster_name("red");
    assert_eq!(decide_both(&fixture), ["approve"; 2]);
    assert_eq!(fixture.decide_csr(build_client_csr("old")), "HostNotLive");
}

#[test]
fn an_unapproved_agent_keeps_its_node_only_if_it_was_installed() {
    let host = HostFixture::new(0);
    let fixture = DecisionFixture::new_openshift([
        host.build_agent("red").with_field("spec.approved", false),
        host.build_node(),
    ])
    .with_cluster_name("red");
    assert_eq!(fixture.decide_csr(host.build_serving_csr()), "approve");
    assert_eq!(
        fixture
            .set_field("Agent", "status.progress", json!(null))
            .decide_csr(host.build_serving_csr()),
        "HostNotLive"
    );
}

#[test]
fn an_invalid_object_holds_only_its_host_and_still_holds_others() {
    let invalid = DecisionFixture::new_with_two_hosts().set_field(
        "Machine",
        "status.nodeRef",
        "not a reference",
    );
    assert_eq!(
        invalid.decide_csr(build_client_csr("worker-0")),
        "UnreadableObject"
    );
    assert_eq!(invalid.decide_csr(build_client_csr("worker-1")), "approve");
    assert_eq!(
        invalid
            .with_objects(
                HostFixture::new(2)
                    .with_hostname("worker-0")
                    .build_ipi_objects()
            )
            .decide_csr(build_client_csr("worker-0")),
        "AmbiguousName"
    );
    let no_vips = DecisionFixture::new_with_two_hosts().set_field(
        "Infrastructure",
        "status.platformStatus.baremetal.ingressIPs",
        7,
    );
    assert_eq!(decide_both(&no_vips), ["UnreadableObject"; 2]);
}

#[test]
fn inventory_is_read_from_the_named_namespaces_only() {
    let fixture = DecisionFixture::new_openshift(
        HostFixture::new(0)
            .in_namespace("spoke")
            .build_ipi_objects(),
    );
    assert_eq!(decide_both(&fixture), ["NoMatchingHost"; 2]);
    assert_eq!(
        decide_both(
            &fixture.with_settings(|settings| _ = settings.namespaces.insert("spoke".into()))
        ),
        ["approve"; 2]
    );
}

#[test]
fn several_cluster_api_clusters_need_a_name() {
    let fixture = DecisionFixture::new_openshift(
        HostFixture::new(0).build_cluster_api_objects("v1beta2", "red"),
    )
    .with_objects(HostFixture::new(1).build_cluster_api_objects("v1beta2", "blue"));
    assert_eq!(decide_both(&fixture), ["ClusterNameRequired"; 2]);
    assert_eq!(
        decide_both(&fixture.with_cluster_name("red")),
        ["approve"; 2]
    );
    assert_eq!(
        decide_both(&fixture.with_cluster_name("blue")),
        ["HostOfAnotherCluster"; 2]
    );
}

#[test]
fn ipam_gives_a_static_address_to_its_own_machine() {
    let [first, second] = [0, 1].map(HostFixture::new);
    let fixture = DecisionFixture::new_openshift(
        [
            first.build_cluster_api_objects("v1beta2", "lab"),
            second.build_cluster_api_objects("v1beta2", "lab"),
        ]
        .concat(),
    );
    let decide_request = |fixture: &DecisionFixture| {
        ["worker-0", "worker-1"]
            .map(|name| fixture.decide_csr(build_serving_csr(name, &["198.51.100.7"])))
    };
    assert_eq!(decide_request(&fixture), ["AddressNotInInventory"; 2]);
    assert_eq!(
        decide_request(&fixture.with_objects(first.build_ipam_objects("198.51.100.7"))),
        ["approve", "AddressOfAnotherHost"]
    );
}

#[test]
fn an_agent_counts_when_it_is_approved_and_bound_to_our_cluster() {
    let no_cluster_name = DecisionFixture::new_openshift([HostFixture::new(0).build_agent("red")]);
    let fixture = no_cluster_name.with_cluster_name("red");
    assert_eq!(decide_both(&no_cluster_name), ["ClusterNameRequired"; 2]);
    assert_eq!(decide_both(&fixture), ["approve"; 2]);
    assert_eq!(
        decide_both(&no_cluster_name.with_cluster_name("clusters/red")),
        ["approve"; 2]
    );
    assert_eq!(
        decide_both(&no_cluster_name.with_cluster_name("other/red")),
        ["HostOfAnotherCluster"; 2]
    );
    assert_eq!(
        decide_both(&fixture.set_field("Agent", "spec.approved", false)),
        ["HostNotLive"; 2]
    );
    assert_eq!(
        decide_both(&fixture.set_field("Agent", "spec.clusterDeploymentName", json!(null))),
        ["HostOfAnotherCluster"; 2]
    );

    let renamed = fixture.set_field("Agent", "spec.hostname", "chosen");
    assert_eq!(
        ["chosen", "worker-0"].map(|name| renamed.decide_csr(build_client_csr(name))),
        ["approve", "NoMatchingHost"]
    );
}

#[test]
fn a_hubs_host_is_timed_by_its_agent() {
    let host = HostFixture::new(0);
    let booted_long_ago = HostFixture {
        provision_start: after_minutes(-10_000),
        ..host.clone()
    }
    .build_host();
    let fixture = DecisionFixture::new_openshift(host.build_hosted_objects("v1beta2", "red"))
        .with_objects([booted_long_ago.clone()])
        .with_cluster_name("red")
        .with_settings(|settings| _ = settings.namespaces.insert("clusters-red".into()));
    assert_eq!(decide_both(&fixture), ["approve"; 2]);
    assert_eq!(
        fixture.decide_csr(with_creation_time(
            host.build_client_csr(),
            after_minutes(-9_990)
        )),
        "RequestTooEarly"
    );
    assert_eq!(
        fixture.decide_csr(with_creation_time(
            host.build_client_csr(),
            after_minutes(131)
        )),
        "JoinWindowClosed"
    );
    assert_eq!(
        decide_both(&DecisionFixture::new_openshift([booted_long_ago]).with_cluster_name("red")),
        ["HostOfAnotherCluster"; 2]
    );
}

#[test]
fn a_policy_entry_is_a_host_or_adds_to_one() {
    let entry = |name| {
        format!("domains: [ocp.lab.example]\nhosts: [{{name: {name}, addresses: [198.51.100.7]}}]")
    };
    let decide_request = || build_serving_csr("worker-0.ocp.lab.example", &["198.51.100.7"]);
    assert_eq!(
        DecisionFixture::default()
            .with_policy(&entry("worker-0"))
            .decide_csr(decide_request()),
        "approve"
    );
    for name in ["metal-0", "worker-0", "worker-0.ocp.lab.example"] {
        let fixture = DecisionFixture::new_with_two_hosts().with_policy(&entry(name));
        assert_eq!(fixture.decide_csr(decide_request()), "approve", "{name}");
        assert_eq!(
            fixture.decide_csr(with_creation_time(
                build_client_csr(name),
                after_minutes(500)
            )),
            "JoinWindowClosed",
            "{name}"
        );
    }
}

#[test]
fn a_spare_or_failed_bare_metal_host_is_not_live() {
    let host = HostFixture::new(0);
    let decide = |fixture: &DecisionFixture| fixture.decide_csr(host.build_client_csr());
    let unmanaged = |fixture: DecisionFixture| {
        fixture.set_field("BareMetalHost", "status.provisioning.state", "unmanaged")
    };
    let offline =
        |fixture: &DecisionFixture| fixture.set_field("BareMetalHost", "spec.online", false);
    let unconsumed = unmanaged(DecisionFixture::new_openshift([host.build_host()]));
    assert_eq!(decide(&unconsumed), "approve");
    assert_eq!(decide(&offline(&unconsumed)), "HostNotLive");
    assert_eq!(
        decide(&offline(&unconsumed).set_field(
            "BareMetalHost",
            "spec.externallyProvisioned",
            true
        )),
        "approve"
    );
    assert_eq!(
        decide(&offline(&unmanaged(DecisionFixture::new_with_two_hosts()))),
        "approve"
    );
    for (error_type, expected) in [
        ("provisioning error", "HostNotLive"),
        ("power management error", "approve"),
    ] {
        assert_eq!(
            decide(&DecisionFixture::new_with_two_hosts().set_field(
                "BareMetalHost",
                "status.errorType",
                error_type
            )),
            expected
        );
    }
}

#[test]
fn an_externally_provisioned_host_is_live_while_registering_or_without_a_status() {
    for (status, expected) in [
        (json!(null), "approve"),
        (json!({"provisioning": {"state": "registering"}}), "approve"),
        (
            json!({"provisioning": {"state": "inspecting"}}),
            "HostNotLive",
        ),
    ] {
        let fixture = DecisionFixture::new_openshift([HostFixture::new(0)
            .build_host()
            .with_field("status", status)]);
        assert_eq!(
            fixture.decide_csr(build_client_csr("metal-0")),
            "HostNotLive"
        );
        let external = fixture.set_field("BareMetalHost", "spec.externallyProvisioned", true);
        assert_eq!(external.decide_csr(build_client_csr("metal-0")), expected);
    }
}

#[test]
fn a_node_may_be_named_after_its_cluster_api_machine_or_metal3_machine() {
    let fixture = DecisionFixture::new_openshift(
        HostFixture::new(0).build_cluster_api_objects("v1beta2", "lab"),
    );
    for name in ["capi-metal-0", "m3-metal-0"] {
        assert_eq!(fixture.decide_csr(build_client_csr(name)), "approve");
        assert_eq!(
            fixture.decide_csr(build_serving_csr(name, &[name, "192.0.2.20"])),
            "approve"
        );
        let joined = fixture.with_objects([build_node(name, after_minutes(5), &[])]);
        assert_eq!(
            joined.decide_csr(build_client_csr("worker-0")),
            "HostAlreadyJoined"
        );
        assert_eq!(
            fixture.decide_after_deleting("BareMetalHost", &build_client_csr(name)),
            "HostNotLive"
        );
    }
}

#[test]
fn a_failure_message_is_quoted_from_either_api_version() {
    let fixture = DecisionFixture::new_openshift(
        HostFixture::new(0).build_cluster_api_objects("v1beta2", "lab"),
    )
    .set_field("Machine", "status.phase", "Failed");
    for kind in ["Machine", "Metal3Machine"] {
        for path in [
            "status.failureMessage",
            "status.deprecated.v1beta1.failureMessage",
        ] {
            let summary = fixture.set_field(kind, path, "no disk").inspect_decision(
                build_client_csr("worker-0"),
                analysis::decision_text::format_summary,
            );
            assert!(summary.contains("reports \"no disk\""), "{summary}");
        }
    }
}

#[test]
fn a_metal3_data_is_not_the_host_of_the_same_name() {
    let host = HostFixture::new(0);
    let mut allocation = host.build_ipam_objects("198.51.100.7");
    allocation[0]["metadata"]["name"] = json!("metal-0-pool");
    allocation[1]["spec"]["claim"]["name"] = json!("metal-0-pool");
    let preallocated = DecisionFixture::new_openshift([host.build_host()]).with_objects(allocation);
    let owned = preallocated.set_field(
        "IPClaim",
        "metadata.ownerReferences",
        json!([{"kind": "Metal3Data", "name": "metal-0"}]),
    );
    let outcomes = [preallocated, owned]
        .map(|fixture| fixture.decide_csr(build_serving_csr("worker-0", &["198.51.100.7"])));
    assert_eq!(outcomes, ["approve", "AddressNotInInventory"]);
}
