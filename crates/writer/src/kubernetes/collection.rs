//! Lists one kind in one namespace. A missing CRD is normal; any other failure is an error, never
//! an empty list.
//!
//! No request here has a `resourceVersion` parameter, so every read is consistent: it reflects all
//! earlier writes.

use compact_str::CompactString;
use kube::api::ListParams;
use rules::{
    model::resource::{Key, Kind},
    parse::{self, PrunedValue},
    policy::settings::Settings,
    store::object::Object,
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    client::{ApiClient, Clusters, READ_TIMEOUT, run_with_timeout},
    discovery::discover_version,
    error::{ApiError, Cause, Verb},
    list_stream::decode_list,
    resource_path::{ApiCall, ResourcePath},
};
use crate::version::{ListVersions, ObjectVersion, ResourceVersion};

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
    pub(crate) resource_version: ResourceVersion,
}

/// The state of one object, as a list, a watch or a write reported it.
pub struct ObjectState {
    pub key: Key,
    pub(crate) version: ObjectVersion,
    /// `None` if the object does not exist, or no rule refers to it.
    pub object: Option<Object>,
}

pub(super) fn parse_version(text: &str) -> Result<ResourceVersion, Cause> {
    ResourceVersion::parse(text).ok_or_else(|| {
        Cause::InvalidResponse("expected a decimal number in metadata.resourceVersion".into())
    })
}

impl ObjectState {
    pub(crate) fn parse(kind: Kind, value: &PrunedValue) -> Result<Self, Cause> {
        let key = parse::parse_key(kind, value);
        let version = parse_version(
            value
                .get_text("metadata.resourceVersion")
                .unwrap_or_default(),
        )?;
        Ok(Self {
            key: key
                .ok_or_else(|| Cause::InvalidResponse("an object has no metadata.name".into()))?,
            version: ObjectVersion {
                version: Some(version.clone()),
                as_of: version,
            },
            object: parse::parse_object(kind, value),
        })
    }

    pub(crate) fn new_absent(key: Key, as_of: ResourceVersion) -> Self {
        Self {
            key,
            version: ObjectVersion {
                version: None,
                as_of,
            },
            object: None,
        }
    }
}

impl Clusters {
    /// The collection of a kind outside the inventory.
    pub fn get_collection(&self, kind: Kind) -> Collection {
        Collection {
            client: self.main.clone(),
            kind,
            namespace: kind.get_fixed_namespace().unwrap_or_default().into(),
        }
    }

    /// Every collection that decisions read.
    pub fn list_collections(&self, settings: &Settings) -> Vec<Collection> {
        let list_for_kind = |kind: Kind| -> Vec<Collection> {
            let in_namespace = |namespace: &String| Collection {
                client: self.inventory.clone(),
                kind,
                namespace: namespace.clone(),
            };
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
        ResourcePath::new(
            resource.group,
            api_version,
            resource.plural,
            &self.namespace,
        )
    }

    pub fn get_default_version(&self) -> &'static str {
        self.kind.get_resource().versions[0]
    }

    pub fn get_default_path(&self) -> ResourcePath {
        self.get_path(self.get_default_version())
    }

    /// The best API version that the server has the kind in, or `None` if it does not serve it.
    pub async fn discover_version(&self) -> Result<Option<&'static str>, ApiError> {
        discover_version(&self.client, self.kind, &self.get_default_path()).await
    }

    /// Calls `on_object` for every object. Returns `None` if the kind is not served.
    pub async fn list_objects(
        &self,
        mut on_object: impl AsyncFnMut(ObjectState),
    ) -> Result<Option<WatchPosition>, ApiError> {
        let mut list_in = async |api_version| {
            let path = self.get_path(api_version);
            let resource_version = self
                .list_states(|params| path.list(params), &mut on_object)
                .await?;
            Ok::<_, ApiError>(Some(WatchPosition {
                api_version,
                resource_version,
            }))
        };
        match list_in(self.get_default_version()).await {
            // Authorization comes before routing, so a kind that does not exist may also be
            // forbidden.
            Err(error)
                if !self.kind.is_built_in()
                    && matches!(error.get_status_code(), Some(403 | 404)) =>
            {
                match self.discover_version().await? {
                    None => Ok(None),
                    Some(api_version) => list_in(api_version).await,
                }
            }
            result => result,
        }
    }

    /// The version of every object.
    pub(crate) async fn list_versions(&self, api_version: &str) -> Result<ListVersions, ApiError> {
        #[derive(Deserialize)]
        struct Item {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            name: CompactString,
            resource_version: CompactString,
        }
        let (path, mut items) = (self.get_path(api_version), Vec::new());
        let as_of = self
            .list_pages(
                |params| path.list_metadata(params),
                async |item| items.push(item),
            )
            .await?;
        let parse_item =
            |Item { metadata }| Ok((metadata.name, parse_version(&metadata.resource_version)?));
        let objects: Result<_, Cause> = items.into_iter().map(parse_item).collect();
        let versions = objects.and_then(|objects| {
            Ok(ListVersions {
                objects,
                as_of: parse_version(&as_of)?,
            })
        });
        versions.map_err(|cause| self.build_error(Verb::List, cause))
    }

    /// Reads one object. It is a list with a field selector, so that it needs no `get` permission.
    pub(crate) async fn read_object(
        &self,
        api_version: &str,
        name: &str,
    ) -> Result<ObjectState, ApiError> {
        let (path, params) = (
            self.get_path(api_version),
            ListParams::default().fields(&format_name_selector(name)),
        );
        let mut found = None;
        let as_of = self
            .list_states(|_| path.list(&params), async |state| found = Some(state))
            .await?;
        let Some(mut state) = found else {
            return Ok(ObjectState::new_absent(
                Key::new(self.kind, &self.namespace, name),
                as_of,
            ));
        };
        state.version.as_of = as_of;
        Ok(state)
    }

    /// Calls `on_object` for every item, and returns the list's version.
    async fn list_states(
        &self,
        build_call: impl Fn(&ListParams) -> ApiCall,
        mut on_object: impl AsyncFnMut(ObjectState),
    ) -> Result<ResourceVersion, ApiError> {
        let mut item_result = Ok(());
        let on_item = async |item: PrunedValue| match ObjectState::parse(self.kind, &item) {
            Ok(state) => on_object(state).await,
            Err(cause) => item_result = Err(cause),
        };
        let version = self.list_pages(build_call, on_item).await?;
        item_result
            .and(parse_version(&version))
            .map_err(|cause| self.build_error(Verb::List, cause))
    }

    /// Of the Services only one is read, and RBAC can grant just that one if the call selects it.
    pub(super) fn get_field_selector(&self) -> Option<String> {
        (self.kind == Kind::Service).then(|| format_name_selector(&Key::new_api_service().name))
    }

    pub(crate) fn build_error(&self, verb: Verb, cause: Cause) -> ApiError {
        self.client
            .build_error(self.get_default_path().get_operation(verb), cause)
    }

    /// Calls `on_item` for the items of every page, and returns the list's resourceVersion.
    pub async fn list_pages<T: DeserializeOwned>(
        &self,
        build_call: impl Fn(&ListParams) -> ApiCall,
        mut on_item: impl AsyncFnMut(T),
    ) -> Result<String, ApiError> {
        // A `continue` token contains the name of a page's last object. The API server does not
        // limit the length of a CSR's name, so such a token may not fit in a URL.
        let mut params = ListParams {
            limit: (self.kind != Kind::Csr).then_some(PAGE_SIZE),
            field_selector: self.get_field_selector(),
            ..ListParams::default()
        };
        loop {
            let call = build_call(&params);
            let operation = call.operation.clone();
            let read_page = async {
                decode_list(
                    run_with_timeout(READ_TIMEOUT, self.client.open_response(call)).await?,
                    &mut on_item,
                )
                .await
            };
            let metadata = read_page
                .await
                .map_err(|cause| self.client.build_error(operation, cause))?;
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(metadata.resource_version.unwrap_or_default());
            }
        }
    }
}

fn format_name_selector(name: &str) -> String {
    let escaped_name = name
        .replace('\\', "\\\\")
        .replace(',', "\\,")
        .replace('=', "\\=");
    format!("metadata.name={escaped_name}")
}
