//! Finds the API version in which a server has a kind.

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use rules::model::resource::Kind;
use serde::de::DeserializeOwned;

use super::{
    client::ApiClient,
    error::{ApiError, Cause, Verb},
    resource_path::ResourcePath,
};

/// The best version that the server serves and this release reads, or `None` if the kind is not
/// served at all.
///
/// A kind that is served only in other versions is an error: treating it as absent would drop
/// evidence that holds a request.
pub(super) async fn discover_version(
    client: &ApiClient,
    kind: Kind,
    path: &ResourcePath,
) -> Result<Option<&'static str>, ApiError> {
    let resource = kind.get_resource();
    let Some(group) = read_document::<APIGroup>(client, path, resource.group).await? else {
        return Ok(None);
    };
    let documents = group
        .versions
        .iter()
        .map(|version| read_document::<APIResourceList>(client, path, &version.group_version));
    let served: Vec<String> = std::iter::zip(&group.versions, try_join_all(documents).await?)
        .filter(|(_, list)| {
            list.iter()
                .flat_map(|list| &list.resources)
                .any(|entry| entry.name == resource.plural)
        })
        .map(|(version, _)| version.version.clone())
        .collect();
    let version = resource
        .versions
        .iter()
        .copied()
        .find(|version| served.iter().any(|other| other == version));
    if version.is_none() && !served.is_empty() {
        let cause = Cause::UnsupportedVersions {
            served,
            supported: resource.versions,
        };
        return Err(client.build_error(path.get_operation(Verb::List), cause));
    }
    Ok(version)
}

async fn read_document<T: DeserializeOwned>(
    client: &ApiClient,
    path: &ResourcePath,
    group_path: &str,
) -> Result<Option<T>, ApiError> {
    client
        .send_optional(path.discover(&format!("/apis/{group_path}")))
        .await
}
