//! Keeps whole the few objects that are read besides a decision's, such as a controller's
//! Deployment. They need fields that `PrunedValue` drops, so a file that mentions one is parsed a
//! second time.

use std::sync::LazyLock;

use regex::Regex;
use rules::model::admission_record::RECORD_NAMESPACE;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::cluster::saved_fixes;

/// What a command needs whole, besides the Deployments and ConfigMaps that are labelled as a
/// controller's, and the saved fixes.
#[derive(Clone, Default)]
pub struct WholeObjectFilter {
    /// The Deployments and ConfigMaps in these namespaces.
    pub namespaces: Vec<String>,
    /// The ClusterRoleBindings in the files that mention one of these roles.
    pub cluster_roles: Vec<&'static str>,
}

impl WholeObjectFilter {
    /// Whether a must-gather's files of this resource are searched. Other namespaces' ConfigMaps
    /// are large.
    pub(super) fn includes_resource(&self, namespace: &str, group: &str, plural: &str) -> bool {
        match (group, plural) {
            ("core", "configmaps") | ("apps", "deployments") => {
                namespace.contains("metal-csr")
                    || self.namespaces.iter().any(|name| name == namespace)
            }
            ("rbac.authorization.k8s.io", "clusterrolebindings") => !self.cluster_roles.is_empty(),
            _ => false,
        }
    }

    pub(super) fn matches_text(&self, text: &str) -> bool {
        static CONTROLLER_MARKER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#"(?-u)(?:kubernetes\.io/name|namespace)["']?\s*:\s*["']?metal-csr-approver"#,
            )
            .expect("a constant pattern")
        });
        let mentions_namespace = text.contains("metal-csr-approver")
            && CONTROLLER_MARKER.is_match(text)
            || text.contains(saved_fixes::CONFIG_MAP_NAME)
            || self
                .namespaces
                .iter()
                .any(|namespace| text.contains(namespace));
        mentions_namespace && (text.contains("Deployment") || text.contains("ConfigMap"))
            || self.cluster_roles.iter().any(|role| text.contains(role))
                && text.contains("ClusterRoleBinding")
    }

    /// Admission records are many, so they are kept only on request.
    pub(super) fn includes_object(&self, object: &Value) -> bool {
        let is_record = object["metadata"]["namespace"] == RECORD_NAMESPACE
            && object["metadata"]["name"] != saved_fixes::CONFIG_MAP_NAME;
        object["kind"].is_string()
            && (!is_record || self.namespaces.iter().any(|name| name == RECORD_NAMESPACE))
    }
}

const KINDS: [&str; 3] = ["ClusterRoleBinding", "ConfigMap", "Deployment"];

/// The objects of one document that have one of [`KINDS`], or no kind. Each other item of a list is
/// dropped as soon as it is parsed.
#[derive(Deserialize)]
#[serde(from = "Option<Document>")]
pub(super) struct WholeObjects(pub(super) Vec<Value>);

#[derive(Deserialize)]
struct Document {
    items: Option<Vec<WholeObjects>>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl From<Option<Document>> for WholeObjects {
    fn from(document: Option<Document>) -> Self {
        let Some(Document { items, fields }) = document else {
            return Self(Vec::new());
        };
        let (object, mut objects) = (Value::Object(fields), Vec::new());
        let item_kind = object["kind"]
            .as_str()
            .and_then(|kind| kind.strip_suffix("List"));
        for mut item in items.into_iter().flatten().flat_map(|item| item.0) {
            // The API server omits the kind of a typed list's items.
            if item["kind"].is_null() {
                item["kind"] = item_kind.into();
            }
            objects.push(item);
        }
        objects.push(object);
        objects.retain(|object| {
            object["kind"]
                .as_str()
                .is_none_or(|kind| KINDS.contains(&kind))
        });
        Self(objects)
    }
}
