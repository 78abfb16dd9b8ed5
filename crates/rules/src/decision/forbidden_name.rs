//! Names that are never approved, whatever inventory says.

use super::Reason;
use crate::{inventory::Host, model::name::Name, store::TrackingReader};

/// The reason, if `name` is a placeholder or is reserved. `requestor_host` is for the remedy of a
/// SAN.
pub(super) fn check_forbidden_name<'a>(
    reader: &TrackingReader<'a>,
    name: &Name,
    requestor_host: Option<&'a Host>,
) -> Option<Reason<'a>> {
    if name.is_placeholder() {
        return Some(Reason::PlaceholderName(name.clone()));
    }
    let reservation = reader.get_name_reservation(name)?;
    let host = requestor_host.or_else(|| reader.find_hosts_by_name(name).get_only_host());
    Some(Reason::ReservedName {
        name: name.clone(),
        reservation,
        host,
    })
}

pub(super) fn is_allowed_name(reader: &TrackingReader, name: &Name) -> bool {
    check_forbidden_name(reader, name, None).is_none()
}
