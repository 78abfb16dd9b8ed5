//! Reads the MachineSets, MachineDeployments, KubeadmControlPlanes and Clusters of one namespace.

use std::collections::HashMap;

use analysis::wait_condition::MachineOwner;
use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ListParams;
use rules::{
    inventory::{ClusterRef, Scope},
    model::resource::{Key, Kind},
};
use serde::Deserialize;
use serde_json::Value;
use writer::kubernetes::{
    ApiClient, ApiError, READ_TIMEOUT, ResourcePath, collection::Collection, error::ignore_status,
};

const CLUSTER_API_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// A Machine's `ownerReferences` name only the MachineSet between it and its MachineDeployment.
const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
const DEPLOYMENT_KIND: &str = "MachineDeployment";
/// The reasons of a Cluster's `TopologyReconciled` condition that end without a person's action. A
/// MachineDeployment is upgraded only once the control plane is stable, minutes after its rollout.
const PENDING_TOPOLOGY_REASONS: [&str; 5] = [
    "ClusterCreating",
    "ClusterUpgrading",
    "ControlPlaneUpgradePending",
    "MachineDeploymentsCreatePending",
    "MachineDeploymentsUpgradePending",
];

/// A resource whose objects create Machines.
struct OwnerResource {
    kind: &'static str,
    group: &'static str,
    plural: &'static str,
    /// The kind that it creates, whose API versions it shares.
    machine_kind: Kind,
    /// `None` for the Cluster itself.
    cluster_label: Option<&'static str>,
    /// Whether it replaces outdated Machines. A MachineSet does not, and one without a
    /// MachineDeployment always has `upToDateReplicas: 0`.
    has_rollouts: bool,
}

const OWNER_RESOURCES: [OwnerResource; 5] = [
    OwnerResource {
        kind: "MachineSet",
        group: "machine.openshift.io",
        plural: "machinesets",
        machine_kind: Kind::Machine,
        cluster_label: Some("machine.openshift.io/cluster-api-cluster"),
        has_rollouts: false,
    },
    OwnerResource {
        kind: "KubeadmControlPlane",
        group: "controlplane.cluster.x-k8s.io",
        plural: "kubeadmcontrolplanes",
        machine_kind: Kind::ClusterApiMachine,
        cluster_label: Some(CLUSTER_API_LABEL),
        has_rollouts: true,
    },
    OwnerResource {
        kind: DEPLOYMENT_KIND,
        group: "cluster.x-k8s.io",
        plural: "machinedeployments",
        machine_kind: Kind::ClusterApiMachine,
        cluster_label: Some(CLUSTER_API_LABEL),
        has_rollouts: true,
    },
    OwnerResource {
        kind: "MachineSet",
        group: "cluster.x-k8s.io",
        plural: "machinesets",
        machine_kind: Kind::ClusterApiMachine,
        cluster_label: Some(CLUSTER_API_LABEL),
        has_rollouts: false,
    },
    OwnerResource {
        kind: "Cluster",
        group: "cluster.x-k8s.io",
        plural: "clusters",
        machine_kind: Kind::ClusterApiMachine,
        cluster_label: None,
        has_rollouts: false,
    },
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnerObject {
    metadata: ObjectMeta,
    spec: Value,
    status: Value,
}

/// The value at the first of the JSON `pointers` that exists: v1beta2's, then v1beta1's.
fn get_versioned_field<'a>(value: &'a Value, pointers: [&str; 2]) -> &'a Value {
    pointers
        .iter()
        .find_map(|pointer| value.pointer(pointer))
        .unwrap_or(&Value::Null)
}

fn parse_count(value: &Value) -> usize {
    usize::deserialize(value).unwrap_or_default()
}

impl OwnerObject {
    fn find_condition(&self, condition_type: &str) -> Option<&Value> {
        // In v1beta1, `status.conditions` has the deprecated types.
        let lists = [
            &self.status["v1beta2"]["conditions"],
            &self.status["conditions"],
        ];
        let mut conditions = lists.into_iter().filter_map(Value::as_array).flatten();
        conditions.find(|condition| condition["type"] == condition_type)
    }

    fn has_condition(&self, condition_type: &str) -> bool {
        self.find_condition(condition_type)
            .is_some_and(|condition| condition["status"] == "True")
    }

    fn find_pending_topology_reason(&self) -> Option<&'static str> {
        let condition = self.find_condition("TopologyReconciled")?;
        PENDING_TOPOLOGY_REASONS
            .into_iter()
            .find(|reason| condition["reason"] == *reason)
    }

    /// With `spec.paused` or the strategy `OnDelete`, outdated Machines stay until a person acts.
    fn has_automatic_rollout(&self) -> bool {
        let strategy =
            get_versioned_field(&self.spec, ["/rollout/strategy/type", "/strategy/type"]);
        self.spec["paused"] != true && strategy != "OnDelete"
    }
}

/// The Machines that are not being deleted, by their owner's kind and name.
#[derive(Default)]
struct MachinesByOwner(HashMap<(String, String), Vec<Key>>);

impl MachinesByOwner {
    fn insert_machine(&mut self, kind: Kind, metadata: ObjectMeta) {
        let key = Key::new(
            kind,
            &metadata.namespace.unwrap_or_default(),
            &metadata.name.unwrap_or_default(),
        );
        let references = metadata.owner_references.into_iter().flatten();
        let deployment_name = metadata
            .labels
            .and_then(|mut labels| labels.remove(DEPLOYMENT_LABEL));
        let owners = references
            .map(|reference| (reference.kind, reference.name))
            .chain(deployment_name.map(|name| (DEPLOYMENT_KIND.into(), name)));
        for owner in owners {
            let machine_keys = self.0.entry(owner).or_default();
            if metadata.deletion_timestamp.is_none() {
                machine_keys.push(key.clone());
            }
        }
    }

    fn has_owner_kind(&self, kind: &str) -> bool {
        self.0.keys().any(|(owner_kind, _)| owner_kind == kind)
    }
}

#[derive(Default)]
pub(super) struct OwnerList {
    pub owners: Vec<MachineOwner>,
    /// The resources that own some of the Machines, and that may not be listed.
    pub forbidden_resources: Vec<String>,
}

/// The owners of the Machines of `machine_kind` that belong to the cluster in `scope`.
pub(super) async fn read_machine_owners(
    client: &ApiClient,
    machine_kind: Kind,
    namespace: &str,
    scope: &Scope,
) -> Result<OwnerList, ApiError> {
    let resources = OWNER_RESOURCES
        .iter()
        .filter(|resource| resource.machine_kind == machine_kind);
    let object_reads = resources
        .clone()
        .map(|resource| resource.list_objects(client, namespace));
    let collection = Collection {
        client: client.clone(),
        kind: machine_kind,
        namespace: namespace.into(),
    };
    let (object_lists, mut machines) =
        tokio::try_join!(try_join_all(object_reads), list_machines(&collection))?;
    let mut list = OwnerList::default();
    for (resource, objects) in resources.zip(object_lists) {
        if objects.is_none() && machines.has_owner_kind(resource.kind) {
            list.forbidden_resources.push(format!(
                "{}.{} in namespace {namespace}",
                resource.plural, resource.group
            ));
        }
        let objects = objects
            .into_iter()
            .flatten()
            .filter(|object| resource.is_in_scope(object, scope));
        list.owners
            .extend(objects.map(|object| resource.build_owner(&object, &mut machines)));
    }
    Ok(list)
}

/// The store keeps no `ownerReferences`, because no decision reads them.
async fn list_machines(collection: &Collection) -> Result<MachinesByOwner, ApiError> {
    #[derive(Deserialize)]
    struct Machine {
        metadata: ObjectMeta,
    }
    let mut machines = MachinesByOwner::default();
    for version in collection.kind.get_resource().versions {
        let path = collection.get_path(version);
        let on_item =
            async |Machine { metadata }| machines.insert_machine(collection.kind, metadata);
        let result = collection
            .list_pages(|params| path.list_metadata(params), on_item)
            .await;
        if ignore_status(result, &[404])?.is_some() {
            break;
        }
    }
    Ok(machines)
}

impl OwnerResource {
    /// `None` if listing is forbidden.
    async fn list_objects(
        &self,
        client: &ApiClient,
        namespace: &str,
    ) -> Result<Option<Vec<OwnerObject>>, ApiError> {
        #[derive(Deserialize)]
        struct ObjectList {
            items: Vec<OwnerObject>,
        }
        for version in self.machine_kind.get_resource().versions {
            let call = ResourcePath::new(self.group, version, self.plural, namespace)
                .list(&ListParams::default());
            match client.send(call, READ_TIMEOUT).await {
                Err(error) if error.get_status_code() == Some(404) => {}
                result => return ignore_status(result.map(|ObjectList { items }| items), &[403]),
            }
        }
        Ok(Some(Vec::new()))
    }

    /// Whether `object` belongs to the cluster in `scope`, and is not being deleted.
    fn is_in_scope(&self, OwnerObject { metadata, .. }: &OwnerObject, scope: &Scope) -> bool {
        let is_own_cluster = |name: &String| {
            let namespace = metadata.namespace.as_deref().map(Into::into);
            scope.includes_cluster(&ClusterRef {
                name: name.into(),
                namespace,
            })
        };
        let cluster_name = match self.cluster_label {
            Some(label) => metadata
                .labels
                .as_ref()
                .and_then(|labels| labels.get(label)),
            None => metadata.name.as_ref(),
        };
        metadata.deletion_timestamp.is_none()
            && (scope.cluster_names.is_empty() || cluster_name.is_some_and(is_own_cluster))
    }

    fn build_owner(&self, object: &OwnerObject, machines: &mut MachinesByOwner) -> MachineOwner {
        let name = object.metadata.name.clone().unwrap_or_default();
        let up_to_date_count =
            get_versioned_field(&object.status, ["/upToDateReplicas", "/updatedReplicas"]);
        // No controller acts on a paused object or updates its status.
        let is_reconciled = !object.has_condition("Paused");
        let is_rolled_out = is_reconciled && self.has_rollouts && object.has_automatic_rollout();
        MachineOwner {
            kind: self.kind,
            desired_count: parse_count(&object.spec["replicas"]),
            machine_keys: machines
                .0
                .remove(&(self.kind.into(), name.clone()))
                .unwrap_or_default(),
            is_status_stale: is_reconciled
                && object.status["observedGeneration"].as_i64() < object.metadata.generation,
            up_to_date_count: is_rolled_out.then(|| parse_count(up_to_date_count)),
            is_remediating: is_reconciled && object.has_condition("Remediating"),
            pending_topology_reason: if is_reconciled {
                object.find_pending_topology_reason()
            } else {
                None
            },
            name,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_owner(resource_index: usize, spec: &Value, status: &Value) -> MachineOwner {
        let mut machines = MachinesByOwner::default();
        for (name, deleted_at) in [("kept", None), ("deleted", Some("2027-01-01T00:00:00Z"))] {
            let metadata = json!({
                "name": name, "namespace": "lab", "deletionTimestamp": deleted_at,
                "labels": {DEPLOYMENT_LABEL: "a"},
                "ownerReferences": [{"apiVersion": "v1", "kind": "MachineSet", "name": "a", "uid": "1"}],
            });
            machines.insert_machine(
                Kind::ClusterApiMachine,
                serde_json::from_value(metadata).unwrap(),
            );
        }
        let object =
            json!({"metadata": {"name": "a", "generation": 2}, "spec": spec, "status": status});
        OWNER_RESOURCES[resource_index]
            .build_owner(&serde_json::from_value(object).unwrap(), &mut machines)
    }

    const CONTROL_PLANE: usize = 1;
    const DEPLOYMENT: usize = 2;
    const SET: usize = 3;
    const CLUSTER: usize = 4;

    #[test]
    fn a_clusters_upgrade_is_awaited_unless_it_is_deferred() {
        for (reason, is_pending) in [
            ("ClusterUpgrading", true),
            ("MachineDeploymentsUpgradeDeferred", false),
        ] {
            let status = json!({"conditions": [{"type": "TopologyReconciled", "status": "False", "reason": reason}]});
            assert_eq!(
                build_owner(CLUSTER, &json!({}), &status)
                    .pending_topology_reason
                    .is_some(),
                is_pending
            );
        }
    }

    #[test]
    fn only_its_own_machines_that_are_not_being_deleted_count() {
        let kept = Key::new(Kind::ClusterApiMachine, "lab", "kept");
        for (index, expected) in [
            (CONTROL_PLANE, vec![]),
            (DEPLOYMENT, vec![kept.clone()]),
            (SET, vec![kept]),
        ] {
            let owner = build_owner(index, &json!({"replicas": 2}), &json!({"replicas": 2}));
            assert_eq!((owner.desired_count, owner.machine_keys), (2, expected));
        }
    }

    #[test]
    fn a_rollout_is_awaited_only_where_a_controller_performs_it() {
        let (v1beta2, v1beta1) = (
            json!({"upToDateReplicas": 1}),
            json!({"updatedReplicas": 1}),
        );
        let paused =
            json!({"upToDateReplicas": 1, "conditions": [{"type": "Paused", "status": "True"}]});
        for (index, spec, status, expected) in [
            (DEPLOYMENT, json!({}), &v1beta2, Some(1)),
            (CONTROL_PLANE, json!({}), &v1beta1, Some(1)),
            (CONTROL_PLANE, json!({}), &json!(null), Some(0)),
            (SET, json!({}), &v1beta2, None),
            (DEPLOYMENT, json!({"paused": true}), &v1beta2, None),
            (
                DEPLOYMENT,
                json!({"rollout": {"strategy": {"type": "OnDelete"}}}),
                &v1beta2,
                None,
            ),
            (
                DEPLOYMENT,
                json!({"strategy": {"type": "OnDelete"}}),
                &v1beta1,
                None,
            ),
            (CONTROL_PLANE, json!({}), &paused, None),
        ] {
            assert_eq!(
                build_owner(index, &spec, status).up_to_date_count,
                expected,
                "{spec} {status}"
            );
        }
    }

    #[test]
    fn the_generation_and_the_conditions_are_read_in_both_versions() {
        let build_conditions = |name, status| json!([{"type": name, "status": status}]);
        for (status, expected) in [
            (
                json!({"observedGeneration": 2, "conditions": build_conditions("Remediating", "False")}),
                (false, false),
            ),
            (json!({"observedGeneration": 1}), (true, false)),
            (
                json!({"conditions": build_conditions("Remediating", "True")}),
                (true, true),
            ),
            (
                json!({"v1beta2": {"conditions": build_conditions("Remediating", "True")}}),
                (true, true),
            ),
            (
                json!({"observedGeneration": 1, "conditions": build_conditions("Paused", "True")}),
                (false, false),
            ),
        ] {
            let owner = build_owner(SET, &json!({}), &status);
            assert_eq!(
                (owner.is_status_stale, owner.is_remediating),
                expected,
                "{status}"
            );
        }
    }
}
