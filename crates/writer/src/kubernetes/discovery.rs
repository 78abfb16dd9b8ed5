//! Finds the API version in which a server has a kind.

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use serde::de::DeserializeOwned;

use super::{ApiError, Verb, collection::Collection, error::Cause};

impl Collection {
    /// The best version that the server serves and this release reads, or `None` if the kind is not served at all.
    ///
    /// A kind that is served only in other versions is an error: treating it as absent would drop evidence that counts
    /// against a request.
    pub async fn discover_version(&self) -> Result<Option<&'static str>, ApiError> {
        let resource = self.kind.get_resource();
        let Some(group) = self.read_document::<APIGroup>(resource.group).await? else { return Ok(None) };
        let documents =
            group.versions.iter().map(|version| self.read_document::<APIResourceList>(&version.group_version));
        let served: Vec<String> = std::iter::zip(&group.versions, try_join_all(documents).await?)
            .filter(|(_, list)| list.iter().flat_map(|list| &list.resources).any(|entry| entry.name == resource.plural))
            .map(|(version, _)| version.version.clone())
            .collect();
        let version = resource.versions.iter().copied().find(|version| served.iter().any(|other| other == version));
        if version.is_none() && !served.is_empty() {
            let cause = Cause::UnsupportedVersions { served, supported: resource.versions };
            return Err(self.client.build_error(self.get_default_path().get_operation(Verb::List), cause));
        }
        Ok(version)
    }

    async fn read_document<T: DeserializeOwned>(&self, group_path: &str) -> Result<Option<T>, ApiError> {
        self.client.send_optional(self.get_default_path().discover(&format!("/apis/{group_path}"))).await
    }
}
