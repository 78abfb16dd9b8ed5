//! Lists one kind in one namespace. A missing CRD is normal; any other failure is an error, never an empty list.
//!
//! No request here has a `resourceVersion` parameter, so every read is consistent: it reflects all earlier writes.

use std::collections::HashMap;

use compact_str::CompactString;
use kube::api::ListParams;
use rules::{
    model::{
        index::hash_value,
        resource::{Key, Kind},
    },
    parse::{self, PrunedValue},
    policy::settings::Settings,
    store::object::Object,
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    ApiCall, ApiClient, ApiError, Clusters, READ_TIMEOUT, ResourcePath, client::run_with_timeout,
    list_stream::decode_list,
};

/// A page must arrive within the API server's own timeout of one minute, over a slow link too.
const PAGE_SIZE: u32 = 1000;

#[derive(Clone)]
pub struct Collection {
    pub client: ApiClient,
    pub kind: Kind,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
}

/// Where a watch takes over from a list.
pub struct WatchPosition {
    pub api_version: &'static str,
    pub resource_version: String,
}

/// The hash of a resourceVersion. Versions are only ever compared for equality.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VersionHash(u64);

pub type VersionsByName = HashMap<CompactString, VersionHash>;

/// The state of one object, as a list, a watch or a write reported it.
pub struct ObjectState {
    pub key: Key,
    /// `None` if the object does not exist.
    pub version: Option<VersionHash>,
    /// `None` also for an object that no rule refers to.
    pub object: Option<Object>,
}

impl ObjectState {
    pub(super) fn parse(kind: Kind, value: &PrunedValue) -> Option<Self> {
        let version = VersionHash(hash_value(&value.get_text("metadata.resourceVersion").unwrap_or_default()));
        Some(Self {
            key: parse::parse_key(kind, value)?,
            version: Some(version),
            object: parse::parse_object(kind, value),
        })
    }

    pub fn new_absent(key: Key) -> Self {
        Self { key, version: None, object: None }
    }
}

impl Clusters {
    /// The collection of a kind outside the inventory.
    pub fn get_collection(&self, kind: Kind) -> Collection {
        Collection { client: self.main.clone(), kind, namespace: kind.get_fixed_namespace().unwrap_or_default().into() }
    }

    /// Every collection that decisions read.
    pub fn list_collections(&self, settings: &Settings) -> Vec<Collection> {
        let list_for_kind = |kind: Kind| -> Vec<Collection> {
            let in_namespace =
                |namespace: &String| Collection { client: self.inventory.clone(), kind, namespace: namespace.clone() };
            if kind.is_inventory() {
                settings.namespaces.iter().map(in_namespace).collect()
            } else {
                vec![self.get_collection(kind)]
            }
        };
        Kind::list_api_kinds().flat_map(list_for_kind).collect()
    }
}

impl Collection {
    pub fn get_path(&self, api_version: &str) -> ResourcePath {
        let resource = self.kind.get_resource();
        ResourcePath::new(resource.group, api_version, resource.plural, &self.namespace)
    }

    pub(super) fn get_field_selector(&self) -> Option<String> {
        (self.kind == Kind::Service).then(|| format!("metadata.name={}", Key::new_api_service().name))
    }

    pub fn get_default_version(&self) -> &'static str {
        self.kind.get_resource().versions[0]
    }

    pub fn get_default_path(&self) -> ResourcePath {
        self.get_path(self.get_default_version())
    }

    /// Calls `on_object` for every object. Returns `None` if the kind is not served.
    pub async fn list_objects(
        &self,
        mut on_object: impl AsyncFnMut(ObjectState),
    ) -> Result<Option<WatchPosition>, ApiError> {
        let mut list_in = async |api_version| {
            let path = self.get_path(api_version);
            let on_item = async |item: PrunedValue| {
                if let Some(state) = ObjectState::parse(self.kind, &item) {
                    on_object(state).await;
                }
            };
            let resource_version = self.list_pages(|params| path.list(params), on_item).await?;
            Ok::<_, ApiError>(Some(WatchPosition { api_version, resource_version }))
        };
        match list_in(self.get_default_version()).await {
            // Authorization comes before routing, so a kind that does not exist may also be forbidden.
            Err(error) if !self.kind.is_built_in() && matches!(error.get_status_code(), Some(403 | 404)) => {
                match self.discover_version().await? {
                    None => Ok(None),
                    Some(api_version) => list_in(api_version).await,
                }
            }
            result => result,
        }
    }

    /// The version of every object, by name.
    pub async fn list_versions(&self, api_version: &str) -> Result<VersionsByName, ApiError> {
        #[derive(Deserialize)]
        struct Item {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            name: CompactString,
            resource_version: String,
        }
        let (path, mut versions) = (self.get_path(api_version), HashMap::new());
        let on_item = async |Item { metadata }| {
            versions.insert(metadata.name, VersionHash(hash_value(&metadata.resource_version.as_str())));
        };
        self.list_pages(|params| path.list_metadata(params), on_item).await?;
        Ok(versions)
    }

    /// Reads one object. It is a list with a field selector, so that it needs no `get` permission.
    pub async fn read_object(&self, api_version: &str, name: &str) -> Result<ObjectState, ApiError> {
        let escaped_name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        let (path, params) =
            (self.get_path(api_version), ListParams::default().fields(&format!("metadata.name={escaped_name}")));
        let mut state = None;
        self.list_pages(|_| path.list(&params), async |item| state = ObjectState::parse(self.kind, &item)).await?;
        Ok(state.unwrap_or_else(|| ObjectState::new_absent(Key::new(self.kind, &self.namespace, name))))
    }

    /// Calls `on_item` for the items of every page, and returns the list's resourceVersion.
    pub async fn list_pages<T: DeserializeOwned>(
        &self,
        build_call: impl Fn(&ListParams) -> ApiCall,
        mut on_item: impl AsyncFnMut(T),
    ) -> Result<String, ApiError> {
        // A `continue` token contains the name of a page's last object. The API server does not limit the length of a
        // CSR's name, so such a token may not fit in a URL.
        let mut params = ListParams {
            limit: (self.kind != Kind::Csr).then_some(PAGE_SIZE),
            field_selector: self.get_field_selector(),
            ..ListParams::default()
        };
        loop {
            let call = build_call(&params);
            let operation = call.operation.clone();
            let read_page = async {
                decode_list(run_with_timeout(READ_TIMEOUT, self.client.open_response(call)).await?, &mut on_item).await
            };
            let metadata = read_page.await.map_err(|cause| self.client.build_error(operation, cause))?;
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(metadata.resource_version.unwrap_or_default());
            }
        }
    }
}
