//! Writes the revocation in a host's admission record, and deletes what a revoked token submitted.
//!
//! Every write is a merge patch of `data.revocation`, which keeps the claim and the history.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use rules::model::{
    admission_record::{
        FORMAT_VERSION, RECORD_LABEL, RECORD_NAMESPACE, Revocation, format_record_name,
    },
    resource::Kind,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use writer::kubernetes::{
    ApiClient, ApiError, Clusters, ResourcePath, backoff::retry_with_backoff,
    claim::create_record_namespace, error::ignore_status,
};

use super::api::{create_if_missing, send, send_optional};

/// kube-apiserver caches a successful token authentication for 10 seconds.
pub const TOKEN_CACHE_DELAY: Duration = Duration::from_secs(11);

#[derive(Debug, thiserror::Error)]
pub enum RevocationError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("another command has revoked the credential meanwhile")]
    Changed,
}

fn get_record_path() -> ResourcePath {
    ResourcePath::from_type::<ConfigMap>(RECORD_NAMESPACE)
}

/// From then on, every approval writer holds the requests of the host `host_id`.
pub async fn write_revocation(
    client: &ApiClient,
    host_id: &str,
    revocation: &Revocation,
) -> Result<(), ApiError> {
    let (path, name) = (get_record_path(), format_record_name(host_id));
    let value = json!(revocation).to_string();
    let patch = json!({"data": {"revocation": value}});
    if send_optional::<IgnoredAny>(client, || path.merge_patch(&name, &patch))
        .await?
        .is_some()
    {
        return Ok(());
    }
    let record = json!({
        "metadata": {"name": name, "labels": {RECORD_LABEL: "true"}},
        "data": {"formatVersion": FORMAT_VERSION, "host": host_id, "revocation": value},
    });
    if ignore_status(create_if_missing(client, &path, &record).await, &[404])?.is_none() {
        retry_with_backoff(async || create_record_namespace(client).await).await?;
        create_if_missing(client, &path, &record).await?;
    }
    // An approval writer may have created the record first.
    send::<IgnoredAny>(client, || path.merge_patch(&name, &patch))
        .await
        .map(drop)
}

/// Limits `revocation` to the requests created before `until`, if the record still has it.
pub async fn end_revocation(
    client: &ApiClient,
    host_id: &str,
    revocation: &Revocation,
    until: Timestamp,
) -> Result<(), RevocationError> {
    let (path, name) = (get_record_path(), format_record_name(host_id));
    let record: Value = send(client, || path.get(&name)).await?;
    let stored = serde_json::from_str::<Revocation>(
        record["data"]["revocation"].as_str().unwrap_or_default(),
    );
    if stored.ok().as_ref() != Some(revocation) {
        return Err(RevocationError::Changed);
    }
    let ended = Revocation {
        until: Some(until),
        ..revocation.clone()
    };
    let patch = json!({
        "metadata": {"resourceVersion": record["metadata"]["resourceVersion"]},
        "data": {"revocation": json!(ended).to_string()},
    });
    send::<IgnoredAny>(client, || path.merge_patch(&name, &patch)).await?;
    Ok(())
}

/// Deletes the CSRs of `usernames` that have no certificate yet, and returns their count. It tries
/// all of them before it fails.
pub async fn delete_unissued_csrs(
    clusters: &Clusters,
    usernames: &BTreeSet<String>,
) -> Result<usize, ApiError> {
    #[derive(Deserialize)]
    struct Csr {
        metadata: Value,
        spec: Value,
        #[serde(default)]
        status: Value,
    }
    let collection = clusters.get_collection(Kind::Csr);
    let path = collection.get_default_path();
    let list_names = async || {
        let mut names = Vec::new();
        let on_item = async |csr: Csr| {
            let is_selected = csr.spec["username"]
                .as_str()
                .is_some_and(|name| usernames.contains(name));
            if is_selected && csr.status["certificate"].is_null() {
                names.extend(csr.metadata["name"].as_str().map(str::to_owned));
            }
        };
        collection
            .list_pages(|params| path.list(params), on_item)
            .await?;
        Ok(names)
    };
    let names = retry_with_backoff(list_names).await?;
    let mut result = Ok(names.len());
    for name in &names {
        result = send_optional::<IgnoredAny>(&clusters.main, || path.delete(name))
            .await
            .and(result);
    }
    result
}
