//! A host's own bootstrap credential: a ServiceAccount that can only submit and read CSRs, and its token Secret.

use std::{collections::BTreeSet, time::Duration};

use compact_str::CompactString;
use k8s_openapi::{
    List, Resource,
    api::{
        authorization::v1::SubjectAccessReview,
        core::v1::{Namespace, Secret, ServiceAccount},
        rbac::v1::{ClusterRoleBinding, RoleBinding},
    },
};
use kube::{ResourceExt, api::ListParams};
use rules::{
    inventory::REQUESTOR_ANNOTATION,
    model::{
        admission_record::format_record_name,
        resource::{Key, Kind},
    },
    text,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use writer::kubernetes::{ApiClient, ApiError, Clusters, READ_TIMEOUT, ResourcePath, collection::Collection};

/// Whoever can create pods, Secrets or tokens here has every credential. So the controller has no role here, and the
/// prefix is one that OpenShift refuses in a user's project request.
pub const CREDENTIAL_NAMESPACE: &str = "kube-metal-csr-approver-hosts";
/// On a ServiceAccount, the ID of its host.
const HOST_ANNOTATION: &str = "metal-csr-approver/host";
/// On the ClusterRoleBinding, which only an administrator can write: the UID of the namespace that we created.
const NAMESPACE_UID_ANNOTATION: &str = "metal-csr-approver/namespace-uid";
const BINDING_NAME: &str = "metal-csr-approver-hosts";
/// Built in. It allows create, get, list and watch on CSRs, and not the `nodeclient` subresource.
const BOOTSTRAPPER_ROLE: &str = "system:node-bootstrapper";
const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);
const TOKEN_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// kube-apiserver caches a successful token authentication for 10 seconds.
pub const TOKEN_CACHE_DELAY: Duration = Duration::from_secs(11);

#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("RoleBinding {0} gives others access to namespace {CREDENTIAL_NAMESPACE}, and so to the tokens; delete it")]
    SharedNamespace(String),
    #[error(
        "namespace {CREDENTIAL_NAMESPACE} was not created by this command, so its creator may hold tokens in it; \
         delete it"
    )]
    UnknownNamespace,
    #[error("ClusterRoleBinding {BINDING_NAME} exists with another role or other subjects; delete it")]
    UnexpectedBinding,
    #[error(
        "kube-controller-manager would approve any Node name for {username}, which may create \
         certificatesigningrequests/nodeclient ({reason}); remove that permission"
    )]
    AutoApproved { username: String, reason: String },
    #[error(
        "Secret {CREDENTIAL_NAMESPACE}/{0} has no valid token and CA after 30 s; is kube-controller-manager running?"
    )]
    TokenTimeout(String),
}

/// Has no `Debug`, so that it cannot be logged.
pub struct Credential {
    pub token: Vec<u8>,
    pub ca_bundle: Vec<u8>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostAccount {
    pub host_id: String,
    /// Of both the ServiceAccount and its Secret.
    name: String,
}

fn get_path<K: Resource>() -> ResourcePath {
    ResourcePath::from_type::<K>(CREDENTIAL_NAMESPACE)
}

fn format_group() -> String {
    format!("system:serviceaccounts:{CREDENTIAL_NAMESPACE}")
}

async fn create_if_missing(client: &ApiClient, path: ResourcePath, object: Value) -> Result<(), ApiError> {
    match client.send::<IgnoredAny>(path.create(&object), READ_TIMEOUT).await {
        Err(error) if error.get_status_code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}

/// Refuses an existing namespace that others created or can use, and an existing binding that is not ours. Writes nothing.
pub async fn check_shared_objects(client: &ApiClient) -> Result<(), CredentialError> {
    let role_bindings: List<RoleBinding> =
        client.send(get_path::<RoleBinding>().list(&ListParams::default()), READ_TIMEOUT).await?;
    // OpenShift binds roles to the accounts of every namespace in that namespace.
    let has_outside_subject = |binding: &&RoleBinding| {
        !binding.subjects.iter().flatten().all(|subject| match subject.kind.as_str() {
            "ServiceAccount" => {
                subject.namespace.as_deref().is_none_or(|namespace| namespace == CREDENTIAL_NAMESPACE)
                    && ["system:image-builder", "system:deployer"].contains(&binding.role_ref.name.as_str())
            }
            "Group" => subject.name == format_group() && binding.role_ref.name == "system:image-puller",
            _ => false,
        })
    };
    if let Some(binding) = role_bindings.items.iter().find(has_outside_subject) {
        return Err(CredentialError::SharedNamespace(binding.name_any()));
    }
    let call = ResourcePath::from_type::<ClusterRoleBinding>("").get(BINDING_NAME);
    let (binding, expected) = (client.send_optional::<Value>(call).await?, build_binding());
    if binding.as_ref().is_some_and(|binding| ["roleRef", "subjects"].iter().any(|key| binding[key] != expected[key])) {
        return Err(CredentialError::UnexpectedBinding);
    }
    let call = ResourcePath::from_type::<Namespace>("").get(CREDENTIAL_NAMESPACE);
    let recorded_uid = binding.unwrap_or_default()["metadata"]["annotations"][NAMESPACE_UID_ANNOTATION].clone();
    match client.send_optional::<Value>(call).await? {
        Some(namespace) if namespace["metadata"]["uid"] != recorded_uid => Err(CredentialError::UnknownNamespace),
        _ => Ok(()),
    }
}

/// One binding for the namespace's group, because the RBAC authorizer scans every binding on every request.
fn build_binding() -> Value {
    let group = "rbac.authorization.k8s.io";
    json!({
        "metadata": {"name": BINDING_NAME},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": BOOTSTRAPPER_ROLE},
        "subjects": [{"apiGroup": group, "kind": "Group", "name": format_group()}],
    })
}

pub async fn create_shared_objects(client: &ApiClient) -> Result<(), CredentialError> {
    let namespace = json!({"metadata": {"name": CREDENTIAL_NAMESPACE}});
    let call = ResourcePath::from_type::<Namespace>("").create(&namespace);
    let created: Value = match client.send(call, READ_TIMEOUT).await {
        Err(error) if error.get_status_code() == Some(409) => return check_shared_objects(client).await,
        result => result?,
    };
    let get_binding_path = || ResourcePath::from_type::<ClusterRoleBinding>("");
    create_if_missing(client, get_binding_path(), build_binding()).await?;
    let patch = json!({"metadata": {"annotations": {NAMESPACE_UID_ANNOTATION: created["metadata"]["uid"]}}});
    client.send::<IgnoredAny>(get_binding_path().merge_patch(BINDING_NAME, &patch), READ_TIMEOUT).await?;
    Ok(())
}

pub async fn list_accounts(client: &ApiClient) -> Result<Vec<HostAccount>, ApiError> {
    let call = get_path::<ServiceAccount>().list(&ListParams::default());
    let accounts = client.send::<List<ServiceAccount>>(call, READ_TIMEOUT).await?.items;
    let parse_account = |account: &ServiceAccount| {
        Some(HostAccount { host_id: account.annotations().get(HOST_ANNOTATION)?.clone(), name: account.name_any() })
    };
    Ok(accounts.iter().filter_map(parse_account).collect())
}

impl HostAccount {
    pub fn new(host_id: &str) -> Self {
        Self { host_id: host_id.into(), name: format_record_name(host_id) }
    }

    pub fn format_username(&self) -> String {
        format!("system:serviceaccount:{CREDENTIAL_NAMESPACE}:{}", self.name)
    }

    /// Makes the access review that kube-controller-manager makes before it approves a first client request.
    pub async fn check_not_auto_approved(&self, client: &ApiClient) -> Result<(), CredentialError> {
        let review = json!({"spec": {
            "user": self.format_username(),
            "groups": [format_group(), "system:serviceaccounts", "system:authenticated"],
            "resourceAttributes": {
                "verb": "create", "group": "certificates.k8s.io", "resource": "certificatesigningrequests",
                "subresource": "nodeclient",
            },
        }});
        let call = ResourcePath::from_type::<SubjectAccessReview>("").create(&review);
        match client.send::<SubjectAccessReview>(call, READ_TIMEOUT).await?.status.filter(|status| status.allowed) {
            Some(status) => Err(CredentialError::AutoApproved {
                username: self.format_username(),
                reason: text::truncate_text(&status.reason.unwrap_or_default(), 400),
            }),
            None => Ok(()),
        }
    }

    /// Creates what is missing, and waits for kube-controller-manager to add the token.
    pub async fn create_credential(&self, client: &ApiClient) -> Result<Credential, CredentialError> {
        // The Secret is not in the account's `secrets`: Kubernetes invalidates such a token after a year without use.
        let account = json!({
            "metadata": {"name": self.name, "annotations": {HOST_ANNOTATION: self.host_id}},
            "automountServiceAccountToken": false,
        });
        create_if_missing(client, get_path::<ServiceAccount>(), account).await?;
        let secret = json!({
            "metadata": {"name": self.name, "annotations": {"kubernetes.io/service-account.name": self.name}},
            "type": "kubernetes.io/service-account-token",
        });
        let deadline = Instant::now() + TOKEN_TIMEOUT;
        while Instant::now() < deadline {
            // Repeated, because the token controller deletes a Secret that belongs to an earlier account of this name.
            match client.send_optional::<Secret>(get_path::<Secret>().get(&self.name)).await? {
                None => create_if_missing(client, get_path::<Secret>(), secret.clone()).await?,
                Some(secret) => {
                    let mut data = secret.data.unwrap_or_default();
                    if let Some((token, ca_bundle)) = data.remove("token").zip(data.remove("ca.crt")) {
                        return Ok(Credential { token: token.0, ca_bundle: ca_bundle.0 });
                    }
                }
            }
            sleep(TOKEN_POLL_INTERVAL).await;
        }
        Err(CredentialError::TokenTimeout(self.name.clone()))
    }

    /// Deleting only the Secret is not enough: the token is a function of the account's UID and the Secret's name, so
    /// a new Secret could make the same token valid again.
    pub async fn delete_credential(&self, client: &ApiClient) -> Result<(), ApiError> {
        client.send_optional::<IgnoredAny>(get_path::<ServiceAccount>().delete(&self.name)).await?;
        client.send_optional::<IgnoredAny>(get_path::<Secret>().delete(&self.name)).await.map(drop)
    }
}

/// Deletes the CSRs of `usernames` that have no certificate yet, and returns their count. Tries all before failing.
pub async fn delete_unissued_csrs(clusters: &Clusters, usernames: &BTreeSet<String>) -> Result<usize, ApiError> {
    #[derive(Deserialize)]
    struct Csr {
        metadata: Value,
        spec: Value,
        #[serde(default)]
        status: Value,
    }
    let collection = clusters.get_collection(Kind::Csr);
    let (path, mut names) = (collection.get_default_path(), Vec::new());
    let on_item = async |csr: Csr| {
        if csr.status["certificate"].is_null()
            && csr.spec["username"].as_str().is_some_and(|name| usernames.contains(name))
        {
            names.extend(csr.metadata["name"].as_str().map(str::to_owned));
        }
    };
    collection.list_pages(|params| path.list(params), on_item).await?;
    let mut result = Ok(names.len());
    for name in &names {
        let deletion = clusters.main.send_optional::<IgnoredAny>(path.delete(name)).await;
        result = deletion.and(result);
    }
    result
}

/// The requestor annotation of one inventory object.
pub struct RequestorAnnotation {
    path: ResourcePath,
    name: CompactString,
    pub value: Option<String>,
}

impl RequestorAnnotation {
    pub async fn read(client: &ApiClient, key: &Key) -> Result<Self, ApiError> {
        let collection = Collection { client: client.clone(), kind: key.kind, namespace: key.namespace.to_string() };
        let mut path = collection.get_default_path();
        let object = if let Some(object) = client.send_optional::<Value>(path.get(&key.name)).await? {
            object
        } else {
            path =
                collection.get_path(collection.discover_version().await?.unwrap_or(collection.get_default_version()));
            client.send(path.get(&key.name), READ_TIMEOUT).await?
        };
        let value = object["metadata"]["annotations"][REQUESTOR_ANNOTATION].as_str().map(str::to_owned);
        Ok(Self { path, name: key.name.clone(), value })
    }

    pub async fn write(&self, client: &ApiClient, username: &str) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": {REQUESTOR_ANNOTATION: username}}});
        client.send::<IgnoredAny>(self.path.merge_patch(&self.name, &patch), READ_TIMEOUT).await.map(drop)
    }
}

/// The URL at which OpenShift's kubelets reach the API server.
pub async fn read_internal_server_url(clusters: &Clusters) -> Result<Option<String>, ApiError> {
    let call = clusters.get_collection(Kind::Infrastructure).get_default_path().get("cluster");
    let object = clusters.main.send_optional::<Value>(call).await?.unwrap_or_default();
    Ok(object["status"]["apiServerInternalURI"].as_str().filter(|url| !url.is_empty()).map(str::to_owned))
}
