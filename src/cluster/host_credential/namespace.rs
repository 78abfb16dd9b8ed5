//! The namespace of all host accounts, and the binding that gives them their role.
//!
//! Whoever created the namespace may have left a way to read its tokens, so only a namespace that
//! we created is used. The binding, which only an administrator can write, has the evidence:
//! 1. Before the namespace exists, the binding gets the digest of a random nonce.
//! 2. The namespace is created with that nonce, which nobody else knew.
//! 3. The namespace's UID replaces the digest. After an interruption, the next run does this.

use data_encoding::HEXLOWER;
use k8s_openapi::{
    List, Resource,
    api::{
        core::v1::Namespace,
        rbac::v1::{ClusterRoleBinding, RoleBinding},
    },
};
use kube::{ResourceExt, api::ListParams};
use ring::{digest, rand};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use writer::kubernetes::{ApiClient, ApiError, ResourcePath};

use super::api::{create_if_missing, send, send_optional};

/// Whoever can create pods, Secrets or tokens here has every credential. So the controller has no
/// role here, and the prefix is one that OpenShift refuses in a user's project request.
pub const CREDENTIAL_NAMESPACE: &str = "kube-metal-csr-approver-hosts";
const BINDING_NAME: &str = "metal-csr-approver-hosts";
/// Built in. It allows create, get, list and watch on CSRs, and not the `nodeclient` subresource.
const BOOTSTRAPPER_ROLE: &str = "system:node-bootstrapper";
const UID_ANNOTATION: &str = "metal-csr-approver/namespace-uid";
const NONCE_ANNOTATION: &str = "metal-csr-approver/nonce";
const DIGEST_ANNOTATION: &str = "metal-csr-approver/nonce-sha256";

#[derive(Debug, thiserror::Error)]
pub enum NamespaceError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(
        "RoleBinding {0} gives others access to namespace {CREDENTIAL_NAMESPACE}, and so to the \
         tokens; delete it"
    )]
    Shared(String),
    #[error(
        "namespace {CREDENTIAL_NAMESPACE} was not created by this command, so its creator may \
         hold tokens in it; delete it"
    )]
    UnknownCreator,
    #[error("ClusterRoleBinding {BINDING_NAME} has another role or other subjects; delete it")]
    UnexpectedBinding,
    #[error("the operating system's random number generator failed")]
    Random,
}

pub enum NamespaceState {
    Missing,
    /// Ours, and its UID is not on the binding yet.
    Unrecorded {
        uid: String,
    },
    Recorded,
}

pub(super) fn get_path<K: Resource>() -> ResourcePath {
    ResourcePath::from_type::<K>(CREDENTIAL_NAMESPACE)
}

pub(super) fn format_group() -> String {
    format!("system:serviceaccounts:{CREDENTIAL_NAMESPACE}")
}

fn compute_digest(nonce: &str) -> String {
    HEXLOWER.encode(digest::digest(&digest::SHA256, nonce.as_bytes()).as_ref())
}

/// One binding for the group, because the RBAC authorizer scans every binding on every request.
fn build_binding() -> Value {
    let group = "rbac.authorization.k8s.io";
    json!({
        "metadata": {"name": BINDING_NAME},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": BOOTSTRAPPER_ROLE},
        "subjects": [{"apiGroup": group, "kind": "Group", "name": format_group()}],
    })
}

/// OpenShift binds these roles to the accounts of every namespace, in that namespace.
fn is_openshift_default(binding: &RoleBinding) -> bool {
    let role = binding.role_ref.name.as_str();
    binding
        .subjects
        .iter()
        .flatten()
        .all(|subject| match subject.kind.as_str() {
            "ServiceAccount" => {
                subject
                    .namespace
                    .as_deref()
                    .is_none_or(|namespace| namespace == CREDENTIAL_NAMESPACE)
                    && ["system:image-builder", "system:deployer"].contains(&role)
            }
            "Group" => subject.name == format_group() && role == "system:image-puller",
            _ => false,
        })
}

/// Refuses a namespace that others created or can use, and a binding that is not ours. It only
/// reads.
pub async fn check_namespace(client: &ApiClient) -> Result<NamespaceState, NamespaceError> {
    let path = get_path::<RoleBinding>();
    let role_bindings: List<RoleBinding> =
        send(client, || path.list(&ListParams::default())).await?;
    if let Some(binding) = role_bindings
        .items
        .iter()
        .find(|binding| !is_openshift_default(binding))
    {
        return Err(NamespaceError::Shared(binding.name_any()));
    }

    let path = ResourcePath::from_type::<Namespace>("");
    let namespace: Option<Namespace> =
        send_optional(client, || path.get(CREDENTIAL_NAMESPACE)).await?;
    let path = ResourcePath::from_type::<ClusterRoleBinding>("");
    let binding: Option<Value> = send_optional(client, || path.get(BINDING_NAME)).await?;
    let expected = build_binding();
    if let Some(binding) = &binding
        && ["roleRef", "subjects"]
            .iter()
            .any(|key| binding[key] != expected[key])
    {
        return Err(NamespaceError::UnexpectedBinding);
    }

    let Some(namespace) = namespace else {
        return Ok(NamespaceState::Missing);
    };
    let evidence = &binding.unwrap_or_default()["metadata"]["annotations"];
    let uid = namespace.uid().ok_or(NamespaceError::UnknownCreator)?;
    let nonce = namespace.annotations().get(NONCE_ANNOTATION);
    if evidence[UID_ANNOTATION] == uid {
        Ok(NamespaceState::Recorded)
    } else if nonce.is_some_and(|nonce| evidence[DIGEST_ANNOTATION] == compute_digest(nonce)) {
        Ok(NamespaceState::Unrecorded { uid })
    } else {
        Err(NamespaceError::UnknownCreator)
    }
}

/// Creates the namespace and the binding, or completes an interrupted creation.
pub async fn create_namespace(client: &ApiClient) -> Result<(), NamespaceError> {
    let binding_path = ResourcePath::from_type::<ClusterRoleBinding>("");
    let annotate_binding = async |annotations: Value| {
        let patch = json!({"metadata": {"annotations": annotations}});
        send::<IgnoredAny>(client, || binding_path.merge_patch(BINDING_NAME, &patch)).await
    };
    if let NamespaceState::Missing = check_namespace(client).await? {
        let bytes = rand::generate::<[u8; 32]>(&rand::SystemRandom::new());
        let nonce = HEXLOWER.encode(&bytes.map_err(|_| NamespaceError::Random)?.expose());
        create_if_missing(client, &binding_path, &build_binding()).await?;
        annotate_binding(json!({DIGEST_ANNOTATION: compute_digest(&nonce)})).await?;
        let metadata =
            json!({"name": CREDENTIAL_NAMESPACE, "annotations": {NONCE_ANNOTATION: nonce}});
        let path = ResourcePath::from_type::<Namespace>("");
        create_if_missing(client, &path, &json!({"metadata": metadata})).await?;
    }
    if let NamespaceState::Unrecorded { uid } = check_namespace(client).await? {
        annotate_binding(json!({UID_ANNOTATION: uid, DIGEST_ANNOTATION: null})).await?;
    }
    Ok(())
}
