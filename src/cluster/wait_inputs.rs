//! Reads what tells `approve --wait` when to stop. No approval depends on it, so it may be missing or forbidden.

use analysis::wait_condition::WaitInputs;
use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ListParams;
use rules::{
    inventory::{ClusterRef, Scope},
    model::resource::Kind,
    store::object::Object,
    text,
};
use serde::Deserialize;
use writer::kubernetes::{
    ApiClient, ApiError, Clusters, READ_TIMEOUT, ResourcePath, collection::ObjectState, error::ignore_status,
};

const UNAVAILABLE_CODES: [u16; 2] = [403, 404];
const CLUSTER_API_LABEL: &str = "cluster.x-k8s.io/cluster-name";

/// A resource whose objects create Machines. One exists well before its Machines do on day 1, and a control plane
/// creates them one at a time.
struct OwnerResource {
    kind: &'static str,
    group: &'static str,
    plural: &'static str,
    /// The kind that it creates, whose API versions it shares.
    machine_kind: Kind,
    cluster_label: &'static str,
}

const OWNER_RESOURCES: [OwnerResource; 3] = [
    OwnerResource {
        kind: "MachineSet",
        group: "machine.openshift.io",
        plural: "machinesets",
        machine_kind: Kind::Machine,
        cluster_label: "machine.openshift.io/cluster-api-cluster",
    },
    OwnerResource {
        kind: "MachineSet",
        group: "cluster.x-k8s.io",
        plural: "machinesets",
        machine_kind: Kind::ClusterApiMachine,
        cluster_label: CLUSTER_API_LABEL,
    },
    OwnerResource {
        kind: "KubeadmControlPlane",
        group: "controlplane.cluster.x-k8s.io",
        plural: "kubeadmcontrolplanes",
        machine_kind: Kind::ClusterApiMachine,
        cluster_label: CLUSTER_API_LABEL,
    },
];

#[derive(Deserialize)]
struct OwnerList {
    items: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    metadata: ObjectMeta,
    spec: ReplicaCount,
    status: ReplicaCount,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReplicaCount {
    replicas: i64,
}

pub async fn read_wait_inputs(
    clusters: Clusters,
    namespaces: Vec<String>,
    scope: Scope,
) -> Result<WaitInputs, ApiError> {
    let mut inputs = WaitInputs::default();
    let on_lease = async |state: ObjectState| {
        if let Some(Object::NodeLease(lease)) = state.object {
            inputs.leases.extend(lease.renewed_at.map(|time| (lease.name, time)));
        }
    };
    ignore_status(clusters.get_collection(Kind::NodeLease).list_objects(on_lease).await, &UNAVAILABLE_CODES)?;
    let resources = OWNER_RESOURCES.iter().filter(|resource| scope.kinds.contains(&resource.machine_kind));
    let reads = resources.flat_map(|resource| {
        namespaces.iter().map(|namespace| resource.list_missing_replicas(&clusters.inventory, namespace, &scope))
    });
    inputs.missing_replicas = try_join_all(reads).await?.concat();
    Ok(inputs)
}

impl OwnerResource {
    async fn list_owners(&self, client: &ApiClient, namespace: &str) -> Result<Vec<Owner>, ApiError> {
        for version in self.machine_kind.get_resource().versions {
            let call = ResourcePath::new(self.group, version, self.plural, namespace).list(&ListParams::default());
            if let Some(OwnerList { items }) = ignore_status(client.send(call, READ_TIMEOUT).await, &UNAVAILABLE_CODES)?
            {
                return Ok(items);
            }
        }
        Ok(Vec::new())
    }

    /// A sentence for each object of this cluster that has Machines left to create.
    async fn list_missing_replicas(
        &self,
        client: &ApiClient,
        namespace: &str,
        scope: &Scope,
    ) -> Result<Vec<String>, ApiError> {
        let describe_owner = |Owner { metadata, spec, status }| {
            let cluster = metadata.labels.unwrap_or_default().remove(self.cluster_label);
            let cluster = cluster.map(|name| ClusterRef { name: name.into(), namespace: Some(namespace.into()) });
            let is_own = scope.cluster_names.is_empty() || cluster.is_some_and(|it| scope.includes_cluster(&it));
            let name = text::escape_text(&metadata.name.unwrap_or_default());
            (is_own && metadata.deletion_timestamp.is_none() && status.replicas < spec.replicas).then(|| {
                format!("{} {name} has created {} of its {} Machines.", self.kind, status.replicas, spec.replicas)
            })
        };
        Ok(self.list_owners(client, namespace).await?.into_iter().filter_map(describe_owner).collect())
    }
}
