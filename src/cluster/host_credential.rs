//! A host's own bootstrap credential: a ServiceAccount that can only submit and read CSRs, and its
//! token Secret.

pub mod declaration;
pub mod namespace;
pub mod revocation;

mod api;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    List,
    api::{
        authorization::v1::SubjectAccessReview,
        core::v1::{ConfigMap, Secret, ServiceAccount},
    },
};
use kube::{ResourceExt, api::ListParams, config::Kubeconfig};
use rules::{
    model::{admission_record::format_record_name, resource::Kind},
    text,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use writer::kubernetes::{ApiClient, ApiError, Clusters, ResourcePath, error::ignore_status};

use self::{
    api::{create_if_missing, send, send_optional},
    namespace::{CREDENTIAL_NAMESPACE, format_group, get_path},
};

/// On a ServiceAccount, the ID of its host.
const HOST_ANNOTATION: &str = "metal-csr-approver/host";
const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);
const TOKEN_POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(
        "kube-controller-manager would approve any Node name for {username}, which may create \
         certificatesigningrequests/nodeclient ({reason}); remove that permission"
    )]
    AutoApproved { username: String, reason: String },
    #[error(
        "Secret {CREDENTIAL_NAMESPACE}/{0} has no valid token and CA after 30 s; is \
         kube-controller-manager running?"
    )]
    TokenTimeout(String),
}

/// Has no `Debug`, so that it cannot be logged.
#[derive(Clone)]
pub struct Credential {
    pub token: String,
    pub ca_bundle: Vec<u8>,
    /// Of the Secret, by the API server's clock.
    pub created_at: Timestamp,
}

impl Credential {
    /// `None` until kube-controller-manager has populated `secret`.
    fn from_secret(secret: Secret) -> Option<Self> {
        let mut data = secret.data?;
        Some(Self {
            token: String::from_utf8(data.remove("token")?.0).ok()?,
            ca_bundle: data.remove("ca.crt")?.0,
            created_at: Timestamp::from_second(secret.metadata.creation_timestamp?.0.as_second())
                .ok()?,
        })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostAccount {
    pub host_id: String,
    /// Of both the ServiceAccount and its Secret.
    pub name: String,
}

/// The accounts that exist, sorted by host ID.
pub async fn list_accounts(client: &ApiClient) -> Result<Vec<HostAccount>, ApiError> {
    let path = get_path::<ServiceAccount>();
    let list: List<ServiceAccount> = send(client, || path.list(&ListParams::default())).await?;
    let parse_account = |account: &ServiceAccount| {
        let host_id = account.annotations().get(HOST_ANNOTATION)?.clone();
        Some(HostAccount {
            host_id,
            name: account.name_any(),
        })
    };
    let mut accounts: Vec<_> = list.items.iter().filter_map(parse_account).collect();
    accounts.sort();
    Ok(accounts)
}

impl HostAccount {
    pub fn new(host_id: &str) -> Self {
        Self {
            host_id: host_id.into(),
            name: format_record_name(host_id),
        }
    }

    pub fn format_username(&self) -> String {
        format!("system:serviceaccount:{CREDENTIAL_NAMESPACE}:{}", self.name)
    }

    /// Makes the access review that kube-controller-manager makes for a first client request.
    pub async fn check_not_auto_approved(&self, client: &ApiClient) -> Result<(), CredentialError> {
        let review = json!({"spec": {
            "user": self.format_username(),
            "groups": [format_group(), "system:serviceaccounts", "system:authenticated"],
            "resourceAttributes": {
                "verb": "create",
                "group": "certificates.k8s.io",
                "resource": "certificatesigningrequests",
                "subresource": "nodeclient",
            },
        }});
        let path = ResourcePath::from_type::<SubjectAccessReview>("");
        match send::<SubjectAccessReview>(client, || path.create(&review))
            .await?
            .status
        {
            Some(status) if status.allowed => Err(CredentialError::AutoApproved {
                username: self.format_username(),
                reason: text::truncate_text(&status.reason.unwrap_or_default(), 400),
            }),
            _ => Ok(()),
        }
    }

    pub async fn read_credential(
        &self,
        client: &ApiClient,
    ) -> Result<Option<Credential>, ApiError> {
        let secret = send_optional(client, || get_path::<Secret>().get(&self.name)).await?;
        Ok(secret.and_then(Credential::from_secret))
    }

    /// Creates the account and its Secret, and waits for kube-controller-manager to add the token.
    pub async fn create_credential(
        &self,
        client: &ApiClient,
    ) -> Result<Credential, CredentialError> {
        // The Secret is not in the account's `secrets`: Kubernetes invalidates such a token after
        // a year without use.
        let account = json!({
            "metadata": {"name": self.name, "annotations": {HOST_ANNOTATION: self.host_id}},
            "automountServiceAccountToken": false,
        });
        create_if_missing(client, &get_path::<ServiceAccount>(), &account).await?;
        let annotations = json!({"kubernetes.io/service-account.name": self.name});
        let secret = json!({
            "metadata": {"name": self.name, "annotations": annotations},
            "type": "kubernetes.io/service-account-token",
        });
        let (path, deadline) = (get_path::<Secret>(), Instant::now() + TOKEN_TIMEOUT);
        while Instant::now() < deadline {
            // The token controller deletes the Secret if it has not seen the account yet.
            match send_optional(client, || path.get(&self.name))
                .await?
                .map(Credential::from_secret)
            {
                None => create_if_missing(client, &path, &secret).await?,
                Some(None) => {}
                Some(Some(credential)) => return Ok(credential),
            }
            sleep(TOKEN_POLL_INTERVAL).await;
        }
        Err(CredentialError::TokenTimeout(self.name.clone()))
    }

    /// Deleting only the Secret is not enough: the token is a function of the account's UID and
    /// the Secret's name, so a new Secret could make the same token valid again.
    pub async fn delete_credential(&self, client: &ApiClient) -> Result<(), ApiError> {
        for path in [get_path::<ServiceAccount>(), get_path::<Secret>()] {
            send_optional::<IgnoredAny>(client, || path.delete(&self.name)).await?;
        }
        Ok(())
    }
}

/// The URL at which kubelets reach the API server, as OpenShift or kubeadm publishes it.
pub async fn read_internal_server_url(clusters: &Clusters) -> Result<Option<String>, ApiError> {
    let path = clusters
        .get_collection(Kind::Infrastructure)
        .get_default_path();
    let infrastructure: Option<Value> =
        send_optional(&clusters.main, || path.get("cluster")).await?;
    if let Some(url) = infrastructure.unwrap_or_default()["status"]["apiServerInternalURI"].as_str()
        && !url.is_empty()
    {
        return Ok(Some(url.into()));
    }
    let path = ResourcePath::from_type::<ConfigMap>("kube-public");
    let cluster_info = send::<ConfigMap>(&clusters.main, || path.get("cluster-info")).await;
    let find_server_url = |cluster_info: ConfigMap| {
        let mut kubeconfig = Kubeconfig::from_yaml(cluster_info.data?.get("kubeconfig")?).ok()?;
        kubeconfig.clusters.pop()?.cluster?.server
    };
    Ok(ignore_status(cluster_info, &[403, 404])?.and_then(find_server_url))
}
