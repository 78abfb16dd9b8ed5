//! Addresses from Cluster API IPAM and from EgressIPs.

use fixtures::{decision::DecisionFixture, *};
use serde_json::{Value, json};

const ADDRESS: &str = "198.51.100.7";

fn request_address(fixture: &DecisionFixture, node: &str) -> String {
    fixture.decide_csr(build_serving_csr(node, &[ADDRESS]))
}

#[test]
fn a_cluster_api_allocation_belongs_to_the_machine_of_its_claim() {
    for version in ["v1beta1", "v1beta2"] {
        let hosts = [0, 1].map(HostFixture::new);
        let build_ipam = |kind| {
            hosts[0].build_object(&format!("ipam.cluster.x-k8s.io/{version}"), kind, "pool-")
        };
        let fixture = DecisionFixture::default()
            .with_objects(
                hosts
                    .iter()
                    .flat_map(|host| host.build_cluster_api_objects(version, "lab")),
            )
            .with_objects([
                build_ipam("IPAddressClaim")
                    .with_field(
                        "metadata.ownerReferences",
                        json!([{"kind": "Metal3Data", "name": "data-metal-0"}]),
                    )
                    .with_field("status.addressRef.name", "pool-metal-0"),
                build_ipam("IPAddress").with_field(
                    "spec",
                    json!({"address": ADDRESS, "claimRef": {"name": "pool-metal-0"}}),
                ),
            ]);
        assert_eq!(request_address(&fixture, "worker-0"), "approve");
        assert_eq!(
            request_address(&fixture, "worker-1"),
            "AddressOfAnotherHost"
        );
        for (kind, path, value) in [
            ("IPAddressClaim", "status.addressRef.name", "other"),
            (
                "IPAddressClaim",
                "metadata.ownerReferences.0.kind",
                "Service",
            ),
            ("IPAddress", "spec.claimRef.name", "other"),
            ("IPAddress", "apiVersion", "ipam.metal3.io/v1alpha1"),
            (
                "IPAddress",
                "metadata.deletionTimestamp",
                "2026-06-01T12:00:00Z",
            ),
        ] {
            assert_eq!(
                request_address(&fixture.set_field(kind, path, value), "worker-0"),
                "AddressNotInInventory",
                "{path}"
            );
        }
    }
}

fn build_egress_ip(name: &str, node: &str) -> Value {
    build_object("k8s.ovn.org/v1", "EgressIP", name, START)
        .with_field("spec.egressIPs", [ADDRESS])
        .with_field("status.items", json!([{"node": node, "egressIP": ADDRESS}]))
}

#[test]
fn an_egress_ip_is_evidence_only_for_its_node() {
    let fixture =
        DecisionFixture::new_with_two_hosts().with_objects([build_egress_ip("egress", "worker-0")]);
    assert_eq!(request_address(&fixture, "worker-0"), "approve");
    assert_eq!(
        fixture.decide_after_deleting("EgressIP", &build_serving_csr("worker-0", &[ADDRESS])),
        "AddressNotInInventory"
    );
    let reserved = fixture.with_policy(&format!("reservedAddresses: [{ADDRESS}]"));
    assert_eq!(request_address(&reserved, "worker-0"), "ReservedAddress");
    let owned = fixture.with_policy(&format!(
        "hosts: [{{name: metal-1, addresses: [{ADDRESS}]}}]"
    ));
    assert_eq!(request_address(&owned, "worker-0"), "AddressOfAnotherHost");

    let in_range = fixture.with_policy("addressRanges: [198.51.100.0/24]");
    assert_eq!(
        request_address(&in_range, "worker-1"),
        "AddressOfAnotherNode"
    );
    for fixture in [
        in_range.set_field("EgressIP", "status", json!({})),
        in_range.set_field("EgressIP", "spec.egressIPs", 7),
        in_range.with_objects([build_egress_ip("second", "worker-1")]),
    ] {
        assert_eq!(
            request_address(&fixture, "worker-0"),
            "AddressOfAnotherNode"
        );
    }
}
