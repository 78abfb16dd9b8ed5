//! Reads what tells `approve --wait` when to stop. No approval depends on it, so it may be missing
//! or forbidden.

mod machine_owners;

use std::collections::{BTreeSet, HashMap};

use analysis::wait_condition::WaitInputs;
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use rules::{
    inventory::Scope,
    model::{name::Name, resource::Kind},
    store::{Store, object::Object},
};
use serde::Deserialize;
use writer::kubernetes::{
    ApiClient, ApiError, Clusters, READ_TIMEOUT, ResourcePath, collection::ObjectState,
    error::ignore_status,
};

use self::machine_owners::read_machine_owners;

const UNAVAILABLE_CODES: [u16; 2] = [403, 404];

/// What to read.
pub struct InputsQuery {
    clusters: Clusters,
    /// The namespaces in which the owners of Machines are read.
    namespaces: BTreeSet<String>,
    scope: Scope,
    is_openshift: bool,
}

impl InputsQuery {
    pub fn new(clusters: &Clusters, store: &Store) -> Self {
        Self {
            clusters: clusters.clone(),
            namespaces: store.settings.namespaces.clone(),
            scope: store.get_inventory().get_scope().clone(),
            is_openshift: store.is_openshift(),
        }
    }

    #[must_use]
    pub fn without_machine_owners(self) -> Self {
        Self {
            namespaces: BTreeSet::new(),
            ..self
        }
    }

    pub async fn read_inputs(self) -> Result<WaitInputs, ApiError> {
        let machine_kinds = self.scope.kinds.iter().filter(|kind| kind.is_machine());
        let owner_reads = machine_kinds.flat_map(|kind| {
            let read = |namespace| {
                read_machine_owners(&self.clusters.inventory, *kind, namespace, &self.scope)
            };
            self.namespaces.iter().map(String::as_str).map(read)
        });
        let kubelet_config_read = async {
            if self.is_openshift {
                Ok(false)
            } else {
                read_server_tls_bootstrap(&self.clusters.main).await
            }
        };
        let (leases, owner_lists, has_server_tls_bootstrap) = tokio::try_join!(
            read_leases(&self.clusters),
            try_join_all(owner_reads),
            kubelet_config_read
        )?;
        let mut inputs = WaitInputs {
            leases,
            has_server_tls_bootstrap,
            ..WaitInputs::default()
        };
        for list in owner_lists {
            inputs.machine_owners.extend(list.owners);
            inputs.forbidden_resources.extend(list.forbidden_resources);
        }
        Ok(inputs)
    }
}

async fn read_leases(clusters: &Clusters) -> Result<HashMap<Name, Timestamp>, ApiError> {
    let mut leases = HashMap::new();
    let on_lease = async |state: ObjectState| {
        if let Some(Object::NodeLease(lease)) = state.object {
            leases.extend(lease.renewed_at.map(|time| (lease.name, time)));
        }
    };
    ignore_status(
        clusters
            .get_collection(Kind::NodeLease)
            .list_objects(on_lease)
            .await,
        &UNAVAILABLE_CODES,
    )?;
    Ok(leases)
}

/// Whether the configuration that `kubeadm join` downloads has `serverTLSBootstrap: true`.
async fn read_server_tls_bootstrap(client: &ApiClient) -> Result<bool, ApiError> {
    #[derive(Deserialize)]
    struct KubeletConfiguration {
        #[serde(default, rename = "serverTLSBootstrap")]
        server_tls_bootstrap: bool,
    }
    let call = ResourcePath::from_type::<ConfigMap>("kube-system").get("kubelet-config");
    let config_map: Option<ConfigMap> =
        ignore_status(client.send(call, READ_TIMEOUT).await, &UNAVAILABLE_CODES)?;
    let yaml = config_map
        .and_then(|config_map| config_map.data?.remove("kubelet"))
        .unwrap_or_default();
    Ok(serde_saphyr::from_str::<KubeletConfiguration>(&yaml)
        .is_ok_and(|config| config.server_tls_bootstrap))
}
