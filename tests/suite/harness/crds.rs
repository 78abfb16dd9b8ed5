//! The inventory's CRDs: small ones of our own, or the upstream ones.

use std::path::PathBuf;

use fixtures::Edit;
use rules::model::resource::Kind;
use serde_json::{Value, json};

use super::{TestCluster, wait_until};

/// Names a directory with the upstream CRDs, each as `PLURAL.GROUP.yaml`.
pub const UPSTREAM_CRDS: &str = "METAL_CSR_APPROVER_CRDS";

pub const IPI_KINDS: &[Kind] = &[
    Kind::BareMetalHost,
    Kind::HardwareData,
    Kind::Machine,
    Kind::Dns,
    Kind::Infrastructure,
];

#[derive(Debug)]
pub enum Crds {
    /// With no schema, and only the oldest version that we read.
    Own,
    Upstream(PathBuf),
}

impl Crds {
    /// Ours, and the upstream ones if [`UPSTREAM_CRDS`] is set.
    pub fn list_variants() -> impl Iterator<Item = Self> {
        std::iter::once(Self::Own).chain(
            std::env::var_os(UPSTREAM_CRDS).map(|directory| Self::Upstream(directory.into())),
        )
    }

    /// The version that they store a kind in.
    pub fn get_version(&self, kind: Kind) -> &'static str {
        let versions = kind.get_resource().versions;
        match self {
            Self::Own => versions.iter().min().unwrap(),
            Self::Upstream(_) => versions[0],
        }
    }

    fn build_definition(&self, kind: Kind) -> Value {
        if let Self::Upstream(directory) = self {
            let yaml = std::fs::read_to_string(directory.join(kind.get_qualified_name() + ".yaml"))
                .unwrap();
            return serde_saphyr::from_str_with_options(
                &yaml,
                serde_saphyr::options! { strict_booleans: true },
            )
            .unwrap();
        }
        let resource = kind.get_resource();
        build_schemaless_crd(
            resource.kind,
            resource.plural,
            resource.group,
            self.get_version(kind),
            kind.is_inventory(),
        )
    }
}

pub fn build_schemaless_crd(
    kind: &str,
    plural: &str,
    group: &str,
    version: &str,
    namespaced: bool,
) -> Value {
    let version = json!({
        "name": version, "served": true, "storage": true, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "names": {"kind": kind, "plural": plural}, "versions": [version],
            "scope": if namespaced { "Namespaced" } else { "Cluster" },
        },
    })
}

impl TestCluster {
    pub fn install_crds(&self, crds: &Crds, kinds: &[Kind]) {
        for kind in kinds {
            self.api.create(
                &crds
                    .build_definition(*kind)
                    .with_field("status", Value::Null),
            );
        }
        for kind in kinds {
            let path = format!(
                "/apis/{}/{}/{}",
                kind.get_resource().group,
                crds.get_version(*kind),
                kind.get_resource().plural
            );
            wait_until(&format!("{path} is served"), || {
                self.api.try_get(&path).is_some()
            });
        }
    }
}
