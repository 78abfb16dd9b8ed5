//! Each object and lookup that a decision reads, when it is absent, deleted, unreadable or out of
//! date.

use analysis::decision_text::format_summary;
use fixtures::{
    decision::{
        DecisionFixture, build_client_csr_at, build_cluster_with_endpoint, build_node_lease,
        format_outcome,
    },
    *,
};
use metal_csr_approver_rules::{
    decision::decide_csr,
    model::{
        lookup::{Lookup, LookupResult},
        resource::{Key, Kind},
    },
};
use serde_json::json;

#[test]
fn a_deleted_or_unreadable_inventory_object_holds_what_relied_on_it() {
    let host = HostFixture::new(0);
    let ipi = DecisionFixture::new_with_two_hosts();
    let uninspected = host.build_host().with_field("status.hardware", json!(null));
    let hardware_data = host.build_hardware_data().with_field(
        "metadata.ownerReferences",
        json!([{"kind": "BareMetalHost", "name": host.name}]),
    );
    let inspected = DecisionFixture::new_openshift([uninspected, hardware_data]);
    let cluster_api =
        DecisionFixture::new_openshift(host.build_cluster_api_objects("v1beta2", "lab"))
            .with_objects(host.build_ipam_objects("198.51.100.7"));
    let hosted = DecisionFixture::new_openshift(host.build_hosted_objects("v1beta2", "red"))
        .with_cluster_name("red")
        .with_settings(|settings| _ = settings.namespaces.insert("clusters-red".into()));
    let (client, static_address) = (
        host.build_client_csr(),
        build_serving_csr("worker-0", &["198.51.100.7"]),
    );
    // A host stays a host without an object that only adds to it.
    for (fixture, kind, csr, after_deletion) in [
        (&ipi, "Machine", &client, "HostNotLive"),
        (&ipi, "BareMetalHost", &client, "approve"),
        (&inspected, "BareMetalHost", &client, "HostNotLive"),
        (&inspected, "HardwareData", &client, "NoMatchingHost"),
        (&cluster_api, "BareMetalHost", &client, "NoMatchingHost"),
        (&cluster_api, "Metal3Machine", &client, "HostNotLive"),
        (&cluster_api, "Machine", &client, "approve"),
        (
            &cluster_api,
            "IPClaim",
            &static_address,
            "AddressNotInInventory",
        ),
        (
            &cluster_api,
            "IPAddress",
            &static_address,
            "AddressNotInInventory",
        ),
        (&hosted, "Agent", &client, "NoMatchingHost"),
        (&hosted, "AgentMachine", &client, "approve"),
    ] {
        assert_eq!(fixture.decide_csr(csr.clone()), "approve", "{kind}");
        assert_eq!(
            fixture.decide_after_deleting(kind, csr),
            after_deletion,
            "{kind}"
        );
        assert_eq!(
            fixture
                .set_field(kind, "metadata.labels", 7)
                .decide_csr(csr.clone()),
            "UnreadableObject",
            "{kind}"
        );
    }
}

#[test]
fn a_policy_entry_does_not_open_a_host_whose_objects_are_deleted() {
    let host = HostFixture::new(0);
    let fixture = DecisionFixture::new_openshift([host.build_host()])
        .with_policy("hosts: [{name: worker-0, addresses: [198.51.100.7]}]");
    assert_eq!(fixture.decide_csr(host.build_client_csr()), "approve");
    assert_eq!(
        fixture.decide_after_deleting("BareMetalHost", &host.build_client_csr()),
        "JoinWindowClosed"
    );
    let listed = DecisionFixture::default().with_policy("hosts: [{name: worker-0}]");
    assert!(
        listed
            .format_remedies(build_client_csr("worker-0"))
            .contains("add joinUntil")
    );
    assert_eq!(
        listed
            .with_recovery(&["worker-0"], &[])
            .decide_csr(build_client_csr("worker-0")),
        "approve"
    );
}

#[test]
fn serving_csrs_are_held_without_openshifts_dns_or_infrastructure() {
    let fixture =
        DecisionFixture::new_with_two_hosts().with_policy("addressRanges: [192.0.2.0/24]");
    let (vip, own) = (
        build_serving_csr("worker-0", &[API_VIP]),
        build_serving_csr("worker-0", &["192.0.2.20"]),
    );
    assert_eq!(
        fixture.decide_after_deleting("Infrastructure", &vip),
        "ClusterConfigMissing"
    );
    for (kind, path) in [
        ("DNS", "spec.baseDomain"),
        (
            "Infrastructure",
            "status.platformStatus.baremetal.ingressIP",
        ),
    ] {
        assert_eq!(
            fixture.decide_after_deleting(kind, &own),
            "ClusterConfigMissing"
        );
        assert_eq!(
            fixture.decide_after_deleting(kind, &build_client_csr("worker-0")),
            "approve"
        );
        assert_eq!(
            fixture
                .set_field(kind, path, "not valid")
                .decide_csr(own.clone()),
            "UnreadableObject"
        );
    }
    assert_eq!(
        DecisionFixture::default()
            .with_objects(HostFixture::new(0).build_ipi_objects())
            .decide_csr(own),
        "approve"
    );
}

#[test]
fn deleting_a_config_object_of_another_name_keeps_the_one_named_cluster() {
    let csr = build_serving_csr("worker-0.ocp.lab.example", &[API_VIP]);
    let mut store = DecisionFixture::new_with_two_hosts()
        .with_objects([csr.clone()])
        .build_store();
    for kind in [Kind::Dns, Kind::Infrastructure] {
        store.remove_object(&Key::from_name(kind, "other"));
    }
    store.apply_pending_changes();
    assert_eq!(
        format_outcome(&decide_csr(
            &store,
            store.get_csrs().get(csr.get_name()).unwrap()
        )),
        "ReservedAddress"
    );
}

#[test]
fn a_control_plane_endpoint_is_reserved_until_a_host_declares_it() {
    for (endpoint, annotation, code, other_host_code) in [
        (
            "192.0.2.99",
            "addresses",
            "ReservedAddress",
            "AddressOfAnotherHost",
        ),
        ("cp.example", "names", "ReservedName", "NameOfAnotherHost"),
    ] {
        let fixture = DecisionFixture::new_with_two_hosts()
            .with_objects([build_cluster_with_endpoint(endpoint)])
            .with_policy("addressRanges: [192.0.2.0/24]");
        let [own, other] =
            ["worker-0", "worker-1"].map(|node| build_serving_csr(node, &[endpoint]));
        assert_eq!(fixture.decide_csr(own.clone()), code);
        let remedy = fixture.format_remedies(own.clone());
        assert!(
            remedy.contains(&format!("metal-csr-approver/{annotation}"))
                && !remedy.contains(" annotate "),
            "{remedy}"
        );
        let declared = fixture.edit_object("BareMetalHost", |host| {
            host.with_annotation(annotation, endpoint)
        });
        assert_eq!(
            [declared.decide_csr(own.clone()), declared.decide_csr(other)],
            ["approve", other_host_code]
        );
        assert_eq!(
            declared
                .set_field("Cluster", "spec.controlPlaneEndpoint.host", 7)
                .decide_csr(own),
            "UnreadableObject"
        );
    }
}

#[test]
fn neither_inspection_nor_a_listed_mac_lifts_an_endpoints_reservation() {
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_policy("hosts: [{name: metal-0, macs: ['52:54:00:00:00:00']}]");
    for address in ["192.0.2.20", "2001:db8:1::5054:ff:fe00:0"] {
        let csr = build_serving_csr("worker-0", &[address]);
        let reserved = fixture.with_objects([build_cluster_with_endpoint(address)]);
        assert_eq!(reserved.decide_csr(csr.clone()), "ReservedAddress");
        assert_eq!(reserved.decide_after_deleting("Cluster", &csr), "approve");
    }
    let named = fixture.with_objects([build_cluster_with_endpoint("worker-0")]);
    assert_eq!(
        named.decide_csr(build_client_csr("worker-0")),
        "ReservedName"
    );
    let remedy = named.format_remedies(build_client_csr("worker-0"));
    assert!(
        remedy.contains("metal-csr-approver/names") && !remedy.contains(" annotate "),
        "{remedy}"
    );
}

#[test]
fn recovery_covers_only_csrs_created_after_the_nodes_last_report() {
    // The heartbeat is at minute 1000, and the transition to Unknown at 1006.
    let node = mark_unreachable(
        build_node("worker-0", after_minutes(12), &[]),
        after_minutes(1000),
    );
    let no_lease = DecisionFixture::new_with_two_hosts()
        .with_objects([node])
        .with_recovery(&[], &[]);
    let with_lease = no_lease.with_objects([build_node_lease("worker-0", 1004)]);
    for (fixture, last_report_minute) in [
        (no_lease.clone(), 1000),
        (with_lease.clone(), 1004),
        (
            with_lease.set_field("Lease", "spec.renewTime", after_minutes(990)),
            1000,
        ),
        (
            with_lease.set_field("Lease", "spec.renewTime", after_minutes(9000)),
            1006,
        ),
        (
            with_lease.set_field("Lease", "spec.renewTime", "invalid"),
            1006,
        ),
        (
            no_lease.set_field("Node", "status.conditions.0.lastHeartbeatTime", json!(null)),
            1006,
        ),
    ] {
        let outcomes = [0, 1].map(|delay| {
            fixture.decide_csr(build_client_csr_at("worker-0", last_report_minute + delay))
        });
        assert_eq!(
            outcomes,
            ["NodeSilent,JoinWindowClosed", "approve"],
            "{last_report_minute}"
        );
    }
    assert_eq!(
        with_lease.decide_after_deleting("Lease", &build_client_csr_at("worker-0", 1002)),
        "approve"
    );
    let unreadable = no_lease.set_field("Node", "status.addresses", 7);
    assert_eq!(
        unreadable.decide_csr(build_client_csr_at("worker-0", 2000)),
        "NodeExists,JoinWindowClosed"
    );
}

#[test]
fn a_provisioning_that_was_deprovisioned_does_not_start_the_installation() {
    let reused = DecisionFixture::new_with_two_hosts().set_field(
        "Machine",
        "metadata.creationTimestamp",
        after_minutes(100),
    );
    let deprovision_at = |minute| {
        reused.set_field(
            "BareMetalHost",
            "status.operationHistory.deprovision.start",
            after_minutes(minute),
        )
    };
    assert_eq!(
        deprovision_at(50).decide_csr(build_client_csr_at("worker-0", 60)),
        "RequestTooEarly"
    );
    assert_eq!(
        deprovision_at(50).decide_csr(build_client_csr_at("worker-0", 101)),
        "approve"
    );
    assert_eq!(
        deprovision_at(-50).decide_csr(build_client_csr_at("worker-0", 60)),
        "approve"
    );
}

#[test]
fn a_failed_lookup_holds_an_inventory_match_only_while_a_node_is_unmatched() {
    let host = HostFixture::new(0).without_v6();
    let fixture = DecisionFixture::new_openshift(host.build_ipi_objects())
        .with_policy("dnsServers: [192.0.2.1]")
        .with_objects([build_node("other", after_minutes(5), &[])]);
    let with_result =
        |result| fixture.with_lookup_result(Lookup::Reverse(host.v4.parse().unwrap()), result);
    let (failed, csr) = (
        with_result(LookupResult::from_error("timed out".into())),
        host.build_client_csr(),
    );
    assert_eq!(fixture.decide_csr(csr.clone()), "LookupPending");
    assert_eq!(failed.decide_csr(csr.clone()), "DnsNoAnswer");
    assert_eq!(failed.decide_after_deleting("Node", &csr), "approve");
    assert_eq!(
        with_result(LookupResult::default()).decide_csr(csr),
        "approve"
    );
}

#[test]
fn a_pending_or_failed_lookup_verifies_no_address() {
    let host = HostFixture::new(0).without_v6();
    let fixture =
        DecisionFixture::new_openshift(host.build_ipi_objects()).with_objects([host.build_node()]);
    for policy in ["dnsServers: [192.0.2.1]", "renewal: {caFile: ca.pem}"] {
        let pending = fixture.with_policy(policy);
        assert_eq!(
            pending.decide_csr(host.build_serving_csr()),
            "AddressNotInInventory,LookupPending"
        );
        let lookups = pending.inspect_decision(host.build_serving_csr(), |decision| {
            decision.required_lookups.clone()
        });
        let lookup_results = lookups
            .into_iter()
            .map(|lookup| (lookup, LookupResult::from_error("timed out".into())))
            .collect();
        let outcome = DecisionFixture {
            lookup_results,
            ..pending
        }
        .decide_csr(host.build_serving_csr());
        assert!(
            [
                "AddressNotInInventory,DnsNoAnswer",
                "AddressNotInInventory,NoCurrentCertificate"
            ]
            .contains(&&*outcome),
            "{outcome}"
        );
    }
}

#[test]
fn an_invalid_field_is_named_by_its_path_and_type() {
    let fixture =
        DecisionFixture::new_with_two_hosts().set_field("Machine", "status.addresses.1.type", 7);
    let summary = fixture.inspect_decision(build_client_csr("worker-0"), format_summary);
    assert!(
        summary.contains("invalid field status.addresses[1].type: expected string, found number"),
        "{summary}"
    );
}
