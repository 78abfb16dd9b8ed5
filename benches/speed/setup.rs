//! Loads a fleet into a real API server.

use std::time::Duration;

use fixtures::{build_object, minutes_ago};
use rules::model::resource::Kind;
use serde_json::Value;

use crate::{
    fleet::Fleet,
    harness::{TestCluster, build_schemaless_crd, wait_until},
};

/// With the fleet's inventory and Nodes, and no CSR.
pub fn start_cluster(host_count: u16) -> (TestCluster, Fleet) {
    let (cluster, fleet) = (TestCluster::start_openshift(), Fleet::new(host_count));
    // Only OpenShift's approver reads it.
    cluster.api.create(&build_schemaless_crd(
        "Network",
        "networks",
        "config.openshift.io",
        "v1",
        false,
    ));
    let network = build_object(
        "config.openshift.io/v1",
        "Network",
        "cluster",
        minutes_ago(0),
    );
    cluster.write_to_etcd(&[&fleet.inventory[..], &fleet.nodes, &[network]].concat());
    (cluster, fleet)
}

/// Replaces all CSRs with `csrs` and deletes the admission records, so that every client approval
/// must create one. Returns when the server's caches have caught up with etcd, and it is idle.
pub fn replace_csrs(cluster: &TestCluster, csrs: &[Value]) {
    cluster.delete_csrs_and_records();
    cluster.write_to_etcd(csrs);
    for path in list_collection_paths() {
        wait_until("the caches are current", || {
            cluster.api.try_get(&format!("{path}?limit=1")).is_some()
        });
    }
    std::thread::sleep(
        Duration::from_millis(500) + Duration::from_micros(200) * csrs.len().try_into().unwrap(),
    );
}

/// The collections that grow with the fleet.
pub fn list_collection_paths() -> [String; 4] {
    [Kind::BareMetalHost, Kind::Machine, Kind::Node, Kind::Csr].map(|kind| {
        let resource = kind.get_resource();
        let root = if resource.group.is_empty() {
            "api".into()
        } else {
            format!("apis/{}", resource.group)
        };
        format!("/{root}/{}/{}", resource.versions[0], resource.plural)
    })
}
