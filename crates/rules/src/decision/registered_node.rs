//! `trustRegisteredNodes`: a Node that matches no host is a host of its own, for serving CSRs.
//! Whoever can join the cluster chooses that Node's name.

use super::lookup_evidence;
use crate::{model::name::Name, store::TrackingReader};

/// Whether the policy trusts the Node `name`.
pub fn is_covered(reader: &TrackingReader, name: &Name) -> bool {
    reader.get_policy().trust_registered_nodes
        && reader.get_node(name.as_str()).is_some()
        && has_trusted_form(reader, name)
        // Another name must not be a way around a host's own addresses or its revocation.
        && reader.list_related_hosts(name).next().is_none()
        && lookup_evidence::has_no_ptr_match(reader, name)
}

/// One label, bare or under a trusted domain. A `namePattern` replaces that test, and `limits`
/// enforces it.
fn has_trusted_form(reader: &TrackingReader, name: &Name) -> bool {
    reader.get_policy().limits.name_pattern.is_some()
        || name
            .get_trusted_label(reader.get_trusted_domains())
            .is_some()
}
