//! Adds names and addresses to the annotations of an inventory object.

use std::net::IpAddr;

use anyhow::{Context, bail, ensure};
use rules::{
    inventory::{ADDRESSES_ANNOTATION, InventoryRecord, NAMES_ANNOTATION},
    model::name::Name,
};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use writer::kubernetes::{
    ApiClient, READ_TIMEOUT, backoff::retry_with_backoff, collection::Collection,
};

/// A write fails if any part of the object has changed since the read, such as its status.
const MAX_WRITE_ATTEMPTS: usize = 10;

/// Keeps the present values. Each write is conditional on the version that it read, so concurrent
/// operators lose nothing.
pub async fn add_declarations(
    client: &ApiClient,
    record: &InventoryRecord,
    names: &[Name],
    addresses: &[IpAddr],
) -> anyhow::Result<()> {
    let key = &record.key;
    let collection = Collection {
        client: client.clone(),
        kind: key.kind,
        namespace: key.namespace.to_string(),
    };
    let version = retry_with_backoff(async || collection.discover_version().await).await?;
    let path =
        collection.get_path(version.with_context(|| format!("{} is no longer served", key.kind))?);
    let added_values: [(_, Vec<String>); 2] = [
        (
            NAMES_ANNOTATION,
            names.iter().map(Name::to_string).collect(),
        ),
        (
            ADDRESSES_ANNOTATION,
            addresses.iter().map(IpAddr::to_string).collect(),
        ),
    ];
    for _ in 0..MAX_WRITE_ATTEMPTS {
        let object: Value =
            retry_with_backoff(async || client.send(path.get(&key.name), READ_TIMEOUT).await)
                .await?;
        let created_at = object["metadata"]["creationTimestamp"]
            .as_str()
            .and_then(|time| time.parse().ok());
        ensure!(
            created_at == record.created_at,
            "{key} was replaced after it was read; run the command again"
        );
        let mut annotations = Map::new();
        for (annotation, added) in added_values.iter().filter(|(_, added)| !added.is_empty()) {
            let present = object["metadata"]["annotations"][annotation]
                .as_str()
                .unwrap_or_default();
            annotations.insert((*annotation).into(), append_values(present, added).into());
        }
        let resource_version = &object["metadata"]["resourceVersion"];
        let patch =
            json!({"metadata": {"resourceVersion": resource_version, "annotations": annotations}});
        match client
            .send::<IgnoredAny>(path.merge_patch(&key.name, &patch), READ_TIMEOUT)
            .await
        {
            Ok(_) => return Ok(()),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error.into()),
        }
    }
    bail!("{key} changed during each of {MAX_WRITE_ATTEMPTS} writes")
}

fn append_values(present: &str, added: &[String]) -> String {
    let is_separator = |character: char| character == ',' || character.is_whitespace();
    let mut values: Vec<&str> = present
        .split(is_separator)
        .filter(|value| !value.is_empty())
        .collect();
    for value in added {
        if !values.contains(&value.as_str()) {
            values.push(value);
        }
    }
    values.join(",")
}
