//! Builds API calls with kube's request builders, each labelled with its RBAC operation for error
//! messages.

use http::{HeaderValue, header};
use kube::{
    Resource,
    api::{
        ApiResource, DynamicObject, GetParams, GroupVersionKind, ListParams, Patch, PatchParams,
        PostParams, WatchParams,
    },
    core::{Request, request::Error},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use super::error::{Operation, Verb};

type BuildResult = Result<http::Request<Vec<u8>>, Error>;

pub struct ApiCall {
    pub(super) operation: Operation,
    pub(super) request: BuildResult,
}

/// One resource in one API version and one namespace.
pub struct ResourcePath {
    builder: Request,
    /// The name that RBAC knows, such as `leases.coordination.k8s.io`.
    resource: String,
    /// Empty for a cluster-scoped resource.
    namespace: String,
}

impl ResourcePath {
    pub fn new(group: &str, version: &str, plural: &str, namespace: &str) -> Self {
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural);
        Self {
            builder: Request::new(DynamicObject::url_path(
                &resource,
                Some(namespace).filter(|name| !name.is_empty()),
            )),
            resource: if group.is_empty() {
                plural.into()
            } else {
                format!("{plural}.{group}")
            },
            namespace: namespace.into(),
        }
    }

    pub fn from_type<K: k8s_openapi::Resource>(namespace: &str) -> Self {
        Self::new(K::GROUP, K::VERSION, K::URL_PATH_SEGMENT, namespace)
    }

    pub(super) fn get_operation(&self, verb: Verb) -> Operation {
        Operation {
            verb,
            resource: self.resource.clone(),
            namespace: self.namespace.clone(),
        }
    }

    fn build_call(&self, verb: Verb, request: BuildResult) -> ApiCall {
        ApiCall {
            operation: self.get_operation(verb),
            request,
        }
    }

    /// A GET of the discovery document at `path`, on behalf of this resource.
    pub(super) fn discover(&self, path: &str) -> ApiCall {
        self.build_call(
            Verb::Discover,
            http::Request::get(path)
                .body(Vec::new())
                .map_err(Error::BuildRequest),
        )
    }

    pub fn list(&self, params: &ListParams) -> ApiCall {
        self.build_call(Verb::List, self.builder.list(params))
    }

    pub fn list_metadata(&self, params: &ListParams) -> ApiCall {
        self.build_call(Verb::List, self.builder.list_metadata(params))
    }

    pub(super) fn watch(&self, params: &WatchParams, resource_version: &str) -> ApiCall {
        self.build_call(Verb::Watch, self.builder.watch(params, resource_version))
    }

    pub fn get(&self, name: &str) -> ApiCall {
        self.build_call(Verb::Get, self.builder.get(name, &GetParams::default()))
    }

    pub fn create(&self, object: &impl Serialize) -> ApiCall {
        let body = serde_json::to_vec(object).map_err(Error::SerializeBody);
        self.build_call(
            Verb::Create,
            body.and_then(|body| self.builder.create(&PostParams::default(), body)),
        )
    }

    pub fn replace(&self, name: &str, object: &impl Serialize) -> ApiCall {
        let body = serde_json::to_vec(object).map_err(Error::SerializeBody);
        self.build_call(
            Verb::Update,
            body.and_then(|body| self.builder.replace(name, &PostParams::default(), body)),
        )
    }

    /// `name` may be a CSR's, which can contain `?` and `#`. kube's builder does not take an
    /// encoded name.
    pub fn delete(&self, name: &str) -> ApiCall {
        let url = format!(
            "{}/{}",
            self.builder.url_path,
            utf8_percent_encode(name, NON_ALPHANUMERIC)
        );
        self.build_call(
            Verb::Delete,
            http::Request::delete(url)
                .body(Vec::new())
                .map_err(Error::BuildRequest),
        )
    }

    pub fn merge_patch(&self, name: &str, patch: &impl Serialize) -> ApiCall {
        self.build_call(
            Verb::Patch,
            self.builder
                .patch(name, &PatchParams::default(), &Patch::Merge(patch)),
        )
    }

    /// `operations` is an RFC 6902 JSON patch.
    pub(super) fn json_patch_subresource(
        &self,
        subresource: &str,
        name: &str,
        operations: &impl Serialize,
    ) -> ApiCall {
        // `Patch::Json` needs another crate, and differs from `Patch::Merge` only in this header.
        let request = self.builder.patch_subresource(
            subresource,
            name,
            &PatchParams::default(),
            &Patch::Merge(operations),
        );
        let mut call = self.build_call(Verb::Patch, request);
        if let Ok(request) = &mut call.request {
            request.headers_mut().insert(
                header::CONTENT_TYPE,
                HeaderValue::from_static("application/json-patch+json"),
            );
        }
        call.operation.resource = format!("{}/{subresource}", self.resource);
        call
    }
}
