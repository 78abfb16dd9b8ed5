//! Rule 2: a DNS SAN other than the requestor's own name.

use super::san_result::SanResult;
use crate::{
    decision::{
        EvidenceSource, Reason, forbidden_name,
        host_match::{MatchSource, MatchedHost},
        lookup_evidence, registered_node,
    },
    inventory::Host,
    model::name::Name,
    store::TrackingReader,
};

pub(super) fn check_dns_san<'a>(
    reader: &TrackingReader<'a>,
    matched: Option<&MatchedHost<'a>>,
    node: &'a Name,
    name: &Name,
) -> SanResult<'a> {
    if let Some(reason) =
        forbidden_name::check_forbidden_name(reader, name, matched.map(|matched| matched.host))
    {
        return SanResult::from_reason(reason);
    }
    if reader.get_node(name.as_str()).is_some() {
        return SanResult::from_reason(Reason::NameOfAnotherNode(name.clone()));
    }
    let Some(&MatchedHost { host, source, .. }) = matched else {
        return SanResult::Rejected(None);
    };
    if source == MatchSource::RecoveredNode && !registered_node::is_covered(reader, node) {
        return SanResult::from_reason(Reason::NameNotRecoverable(name.clone()));
    }
    let owners = reader.find_hosts_by_name(name);
    let is_only_owner = if host.is_node() {
        owners.is_empty() && !shares_label_with_another_node(reader, node)
    } else {
        owners.is_only(host)
    };
    match reader.get_name_evidence(name, host) {
        Some(evidence) if is_only_owner => {
            SanResult::Verified(EvidenceSource::InventoryName(evidence))
        }
        _ if owners.is_empty() => check_unowned_name(reader, host, node, name),
        _ => SanResult::from_reason(Reason::NameOfAnotherHost {
            name: name.clone(),
            host,
            owners,
        }),
    }
}

/// If so, a variant of the name `node` is ambiguous.
fn shares_label_with_another_node(reader: &TrackingReader, node: &Name) -> bool {
    let mut nodes = node
        .get_first_label()
        .into_iter()
        .flat_map(|label| reader.list_nodes_by_label(label));
    nodes.any(|other| other.name != *node)
}

fn check_unowned_name<'a>(
    reader: &TrackingReader<'a>,
    host: &'a Host,
    node: &'a Name,
    name: &Name,
) -> SanResult<'a> {
    let by_dns = || lookup_evidence::verify_name_by_dns(reader, host, name);
    let by_certificate = || {
        lookup_evidence::verify_by_certificate(reader, node, |current| current.names.contains(name))
    };
    SanResult::from_sources(
        &[&by_dns, &by_certificate],
        Reason::NameNotInInventory {
            name: name.clone(),
            host,
        },
    )
}
