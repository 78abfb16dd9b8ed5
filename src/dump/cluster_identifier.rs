//! The fields by which objects of two clusters are told apart.

use rules::{model::resource::Kind, parse::PrunedValue};

/// A field that has one value for the lifetime of a cluster.
pub(super) struct ClusterIdentifier {
    pub field: String,
    pub value: String,
}

/// `kind` is `None` for an object that is not known to be of a supported kind.
pub(super) fn list_cluster_identifiers(
    kind: Option<Kind>,
    object: &PrunedValue,
) -> Vec<ClusterIdentifier> {
    let (label, paths): (_, &[&str]) = match (kind, object.get_text("metadata.name")) {
        (Some(Kind::Dns), Some("cluster")) => ("DNS cluster", &["spec.baseDomain", "metadata.uid"]),
        (Some(Kind::Infrastructure), Some("cluster")) => (
            "Infrastructure cluster",
            &["status.apiServerURL", "metadata.uid"],
        ),
        (None, Some("kube-system")) if object.get_text("kind") == Some("Namespace") => {
            ("Namespace kube-system", &["metadata.uid"])
        }
        _ => return Vec::new(),
    };
    let get_identifier = |path: &&str| {
        Some(ClusterIdentifier {
            field: format!("{path} of {label}"),
            value: object.get_text(path)?.into(),
        })
    };
    paths.iter().filter_map(get_identifier).collect()
}
