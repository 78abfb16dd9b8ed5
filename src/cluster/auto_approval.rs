//! Reads what makes other approvers admit a client CSR: ClusterRoleBindings such as kubeadm's or
//! Talos's, and the configuration of OpenShift's approver. Either read may be forbidden, and either
//! may be missing from a dump.

use analysis::diagnosis::OtherApprovers;
use k8s_openapi::{
    List,
    api::{core::v1::ConfigMap, rbac::v1::ClusterRoleBinding},
};
use kube::{ResourceExt, api::ListParams};
use rules::model::csr::NODES_GROUP;
use serde_json::Value;
use writer::kubernetes::{ApiClient, ApiError, READ_TIMEOUT, ResourcePath, error::ignore_status};

use crate::{cluster::saved_objects::parse_saved_objects, dump::WholeObjectFilter};

/// Every cluster has a binding to it, so a dump with that binding is taken to have them all.
const DEFAULT_ROLE: &str = "system:basic-user";

pub async fn read_other_approvers(client: &ApiClient) -> Result<OtherApprovers, ApiError> {
    let list_call = ResourcePath::from_type::<ClusterRoleBinding>("").list(&ListParams::default());
    let path = ResourcePath::from_type::<ConfigMap>(OtherApprovers::MACHINE_APPROVER_NAMESPACE);
    let (bindings, config_map) = tokio::join!(
        Box::pin(client.send::<List<ClusterRoleBinding>>(list_call, READ_TIMEOUT)),
        Box::pin(
            client.send_optional::<ConfigMap>(path.get(OtherApprovers::MACHINE_APPROVER_CONFIG))
        )
    );
    let bindings = ignore_status(bindings, &[403])?.map(|list| list.items);
    Ok(OtherApprovers {
        has_renewal_binding: bindings
            .as_ref()
            .map(|bindings| bindings.iter().any(is_renewal_binding)),
        bindings: bindings.map(list_auto_approval_bindings),
        is_machine_approver_disabled: ignore_status(config_map, &[403])?
            .map(is_client_approval_disabled),
        cluster_flags: String::new(),
    })
}

/// Selects the objects for [`find_saved_approvers`].
pub fn build_dump_filter() -> WholeObjectFilter {
    WholeObjectFilter {
        namespaces: vec![OtherApprovers::MACHINE_APPROVER_NAMESPACE.into()],
        cluster_roles: vec![
            OtherApprovers::ROLE,
            OtherApprovers::RENEWAL_ROLE,
            DEFAULT_ROLE,
        ],
    }
}

pub fn find_saved_approvers(objects: &[Value]) -> OtherApprovers {
    let bindings = parse_saved_objects::<ClusterRoleBinding>(objects, "ClusterRoleBinding");
    let is_complete = bindings
        .values()
        .any(|binding| binding.role_ref.name == DEFAULT_ROLE);
    let has_renewal_binding = bindings.values().any(is_renewal_binding);
    let bindings = list_auto_approval_bindings(bindings.into_values());
    let key = (
        OtherApprovers::MACHINE_APPROVER_NAMESPACE,
        OtherApprovers::MACHINE_APPROVER_CONFIG,
    );
    let config_map = parse_saved_objects::<ConfigMap>(objects, "ConfigMap").remove(&key);
    OtherApprovers {
        bindings: (is_complete || !bindings.is_empty()).then_some(bindings),
        has_renewal_binding: (is_complete || has_renewal_binding).then_some(has_renewal_binding),
        is_machine_approver_disabled: config_map
            .is_some()
            .then(|| is_client_approval_disabled(config_map)),
        cluster_flags: String::new(),
    }
}

/// The value of `nodeClientCert.disabled`. OpenShift's approver treats a missing or invalid file as
/// false.
fn is_client_approval_disabled(config_map: Option<ConfigMap>) -> bool {
    let yaml = config_map
        .and_then(|config_map| config_map.data?.remove("config.yaml"))
        .unwrap_or_default();
    serde_saphyr::from_str::<Value>(&yaml)
        .is_ok_and(|config| config["nodeClientCert"]["disabled"] == true)
}

fn is_renewal_binding(binding: &ClusterRoleBinding) -> bool {
    let mut subjects = binding.subjects.iter().flatten();
    binding.role_ref.name == OtherApprovers::RENEWAL_ROLE
        && subjects
            .any(|subject| [NODES_GROUP, "system:authenticated"].contains(&subject.name.as_str()))
}

/// The name and subjects of each binding to [`OtherApprovers::ROLE`].
fn list_auto_approval_bindings(
    bindings: impl IntoIterator<Item = ClusterRoleBinding>,
) -> Vec<(String, Vec<String>)> {
    let bindings = bindings
        .into_iter()
        .filter(|binding| binding.role_ref.name == OtherApprovers::ROLE);
    let list_subjects = |binding: ClusterRoleBinding| {
        (
            binding.name_any(),
            binding
                .subjects
                .into_iter()
                .flatten()
                .map(|subject| subject.name)
                .collect::<Vec<_>>(),
        )
    };
    bindings
        .map(list_subjects)
        .filter(|(_, subjects)| !subjects.is_empty())
        .collect()
}
