//! Cluster API's Cluster.

use super::Field;
use super::allow_list::path;
use crate::model::{address, name::Name, platform::Platform, resource::Key};

pub(super) fn parse_cluster(key: &Key, object: Field) -> Platform {
    let host = object.get(path!("spec.controlPlaneEndpoint.host")).as_text().unwrap_or_default().trim();
    let endpoint_address = address::parse_address(host.trim_matches(['[', ']']));
    Platform {
        endpoint_address,
        endpoint_name: Name::parse_dns_name(host).filter(|_| endpoint_address.is_none()),
        parse_error: object.get_error().map(|error| format!("{key}: {error}")),
        ..Platform::default()
    }
}
