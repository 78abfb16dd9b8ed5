//! Declares a host's requestor, by an annotation on one of its inventory objects.

use compact_str::CompactString;
use rules::{inventory::REQUESTOR_ANNOTATION, model::resource::Key};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use writer::kubernetes::{
    ApiClient, ApiError, ResourcePath, backoff::retry_with_backoff, collection::Collection,
};

use super::api::{send, send_optional};

/// The requestor annotation of one inventory object.
pub struct RequestorAnnotation {
    path: ResourcePath,
    name: CompactString,
    uid: Value,
    pub value: Option<String>,
}

impl RequestorAnnotation {
    pub async fn read(client: &ApiClient, key: &Key) -> Result<Self, ApiError> {
        let collection = Collection {
            client: client.clone(),
            kind: key.kind,
            namespace: key.namespace.to_string(),
        };
        let mut path = collection.get_default_path();
        let object = if let Some(object) =
            send_optional::<Value>(client, || path.get(&key.name)).await?
        {
            object
        } else {
            let version = retry_with_backoff(async || collection.discover_version().await).await?;
            path = collection.get_path(version.unwrap_or(collection.get_default_version()));
            send(client, || path.get(&key.name)).await?
        };
        let metadata = &object["metadata"];
        let value = metadata["annotations"][REQUESTOR_ANNOTATION]
            .as_str()
            .map(str::to_owned);
        Ok(Self {
            path,
            name: key.name.clone(),
            uid: metadata["uid"].clone(),
            value,
        })
    }

    /// Fails if another object has taken the name since [`Self::read`], because a UID is immutable.
    pub async fn write(&self, client: &ApiClient, username: &str) -> Result<(), ApiError> {
        let patch =
            json!({"metadata": {"uid": self.uid, "annotations": {REQUESTOR_ANNOTATION: username}}});
        send::<IgnoredAny>(client, || self.path.merge_patch(&self.name, &patch))
            .await
            .map(drop)
    }
}
