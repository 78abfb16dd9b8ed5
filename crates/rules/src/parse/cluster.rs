//! Cluster API's Cluster.

use super::{Field, allow_list::path};
use crate::model::{address, name::Name, platform::Platform, resource::Key};

pub(super) fn parse_cluster(key: &Key, object: Field) -> Platform {
    let host = object
        .get(path!("spec.controlPlaneEndpoint.host"))
        .as_text()
        .unwrap_or_default()
        .trim();
    let endpoint_address = address::parse_address(host.trim_matches(['[', ']']));
    let parse_error = object.get_error().map(|error| format!("{key}: {error}"));
    // After the error is taken, so that an invalid value changes no verdict.
    let is_paused = object.get(path!("spec.paused")).is_true()
        || object
            .get(path!("metadata.annotations"))
            .get(path!("cluster.x-k8s.io/paused"))
            .exists();
    Platform {
        endpoint_address,
        endpoint_name: if endpoint_address.is_some() {
            None
        } else {
            Name::parse_dns_name(host)
        },
        is_paused,
        parse_error,
        ..Platform::default()
    }
}
