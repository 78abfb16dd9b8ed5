//! Cluster API IPAM, EgressIPs and the API server's Service, as an API server serves them.

use fixtures::*;
use rules::model::resource::Kind;
use serde_json::json;

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn an_allocation_and_a_moving_egress_ip_are_watched() {
    for crds in Crds::list_variants() {
        let (cluster, host) = (
            TestCluster::start_with_manifests().into_openshift(&crds),
            HostFixture::new_recent(0),
        );
        cluster.install_crds(
            &crds,
            &[Kind::ClusterApiMachine, Kind::Metal3Machine, Kind::EgressIp],
        );
        cluster.install_crds(&crds, &[Kind::ClusterApiIpClaim, Kind::ClusterApiIpAddress]);
        let version = crds.get_version(Kind::ClusterApiIpClaim);
        let build_ipam = |kind| {
            host.build_object(&format!("ipam.cluster.x-k8s.io/{version}"), kind, "")
                .with_field("metadata.name", "data-metal-0-pool")
                .with_field(
                    "spec.poolRef",
                    json!({"apiGroup": "ipam.example", "kind": "Pool", "name": "pool"}),
                )
        };
        cluster.create_objects(host.build_cluster_api_objects(version, "lab"));
        cluster.create_objects([
            build_ipam("IPAddressClaim").with_field("status.addressRef.name", "data-metal-0-pool"),
            build_ipam("IPAddress")
                .with_field("spec.address", "198.51.100.7")
                .with_field("spec.prefix", 24)
                .with_field("spec.claimRef.name", "data-metal-0-pool"),
        ]);
        let egress = build_object("k8s.ovn.org/v1", "EgressIP", "egress", minutes_ago(0))
            .with_field(
                "spec",
                json!({"egressIPs": ["198.51.100.8"], "namespaceSelector": {}}),
            );
        cluster.api.create(&egress);
        let controller = cluster.start_controller(&[]);
        let csr_name = cluster.submit_csr(build_serving_csr(
            "worker-0",
            &["198.51.100.7", "198.51.100.8"],
        ));
        controller.wait_for_hold(&csr_name, "AddressOfAnotherNode");

        let assignment =
            json!({"status": {"items": [{"node": "worker-0", "egressIP": "198.51.100.8"}]}});
        // The upstream CRD may have no status subresource.
        for subresource in ["", "/status"] {
            cluster.api.call(
                "PATCH",
                &(get_object_path(&egress) + subresource),
                &assignment,
            );
        }
        cluster.wait_for_approval(&csr_name);
    }
}

#[test]
#[ignore = "needs an API server"]
fn a_recovered_node_never_gets_the_address_of_the_api_service() {
    let cluster = TestCluster::start_openshift();
    let build_unreachable_node = |name, address| {
        mark_unreachable(
            build_node(name, minutes_ago(90), &[address]),
            minutes_ago(60),
        )
    };
    // A Node's creation time is the API server's, and a recovery CSR must be later.
    cluster.create_objects([
        build_unreachable_node("legitimate", "198.51.100.7"),
        build_unreachable_node("service", "10.96.0.1"),
    ]);
    let created_at = minutes_ago(0);
    wait_until("the next second", || minutes_ago(0) > created_at);
    wait_until("the Service exists", || {
        cluster
            .api
            .try_get("/api/v1/namespaces/default/services/kubernetes")
            .is_some()
    });
    let [legitimate, service] =
        [("legitimate", "198.51.100.7"), ("service", "10.96.0.1")].map(|(node, address)| {
            [
                build_client_csr(node),
                build_serving_csr(node, &[node, address]),
            ]
            .map(|csr| cluster.submit_csr(csr))
        });
    let output = cluster.run_shell("metal-csr-approver approve --recover -o json");
    assert!(
        legitimate
            .iter()
            .chain(&service[..1])
            .all(|csr_name| cluster.is_approved(csr_name)),
        "{output:?}"
    );
    assert_eq!(output.list_reason_codes(&service[1]), ["ReservedAddress"]);
    assert_eq!(cluster.api.list_items(ADMISSION_RECORD_PATH).len(), 2);
    assert_eq!(
        output.get_entry(&legitimate[1])["host"],
        serde_json::Value::Null
    );

    // Only the kubelet wrote these addresses, so the table shows them.
    cluster.submit_csr(build_client_csr("legitimate"));
    cluster.submit_csr(build_serving_csr("legitimate", &["198.51.100.7"]));
    let output = cluster.run_shell("metal-csr-approver approve --recover");
    let (_, section) = output
        .stdout
        .split_once("Recovered without inventory")
        .expect(&output.stdout);
    assert!(section.contains("198.51.100.7"), "{output:?}");
}
