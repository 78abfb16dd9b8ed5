//! Matches the requested Node name to one host. This is rule 1 for client and serving CSRs alike.

use super::{DecisionBuilder, EvidenceSource, PassedCheck, Reason, lookup_evidence};
use crate::{
    inventory::{Host, HostStatus},
    model::{name::Name, node::Node},
    store::TrackingReader,
    text::MAX_LIST_ITEMS,
};

pub(super) struct MatchedHost<'a> {
    pub(super) host: &'a Host,
    /// Whether the name matches only a PTR name of the host.
    pub(super) is_by_dns: bool,
}

/// Adds a reason if it returns `None`.
pub(super) fn match_host<'a>(builder: &mut DecisionBuilder<'a>, name: &'a Name) -> Option<MatchedHost<'a>> {
    if let Some(reason) = check_forbidden_name(&builder.reader, name, None) {
        builder.add_reason(reason);
        return None;
    }
    let hosts = builder.reader.find_hosts_by_name(name);
    if hosts.is_empty() {
        return match_host_by_dns(builder, name);
    }
    let Some(host) = hosts.get_only_host() else {
        builder.candidate_hosts.extend(hosts.list_hosts().take(MAX_LIST_ITEMS));
        builder.add_reason(Reason::AmbiguousName { name, hosts });
        return None;
    };
    match builder.reader.get_name_evidence(name, host) {
        Some(evidence) if !matches!(host.status, HostStatus::Unreadable(_)) => {
            builder.add_passed_check(PassedCheck::NodeName { name, source: EvidenceSource::InventoryName(evidence) });
        }
        _ => builder.add_reason(Reason::HostNotLive { name, host }),
    }
    Some(MatchedHost { host, is_by_dns: false })
}

fn match_host_by_dns<'a>(builder: &mut DecisionBuilder<'a>, name: &'a Name) -> Option<MatchedHost<'a>> {
    match lookup_evidence::find_ptr_matches(&builder.reader, name) {
        Ok(matches) => {
            if let [only] = matches[..] {
                builder.add_passed_check(PassedCheck::NodeName { name, source: EvidenceSource::PtrRecord(only) });
                return Some(MatchedHost { host: only.host, is_by_dns: true });
            }
            builder.add_reason(Reason::AmbiguousPtrName { name, matches });
        }
        Err(lookup_reason) => {
            add_no_host_reason(builder, name);
            builder.add_reasons(lookup_reason);
        }
    }
    None
}

/// The reason, if `name` is a placeholder or is reserved. `requestor_host` is for the remedy of a SAN.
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
    Some(Reason::ReservedName { name: name.clone(), reservation, host })
}

/// The host that the first label of the qualified `name` matches.
fn find_host_by_label<'a>(reader: &TrackingReader<'a>, name: &Name) -> Option<&'a Host> {
    let label = name.get_domain().and(name.get_first_label()).and_then(Name::parse_node_name)?;
    reader.find_hosts_by_name(&label).get_only_host()
}

/// Adds the most specific of: a host that is not active, a host under another domain, no host at all.
fn add_no_host_reason<'a>(builder: &mut DecisionBuilder<'a>, name: &'a Name) {
    let reader = &builder.reader;
    let (candidate, reason) = if let Some(host) = reader.find_best_match(name) {
        (Some(host), Reason::HostNotLive { name, host })
    } else if let Some(host) = find_host_by_label(reader, name) {
        (Some(host), Reason::UntrustedDomain { name, host })
    } else {
        (None, Reason::NoMatchingHost(name))
    };
    // Records the dependency: the message and the remedy name a host whose `nodeRef` is `name`.
    reader.list_node_ref_hosts(name).next();
    builder.candidate_hosts.extend(candidate);
    builder.add_reason(reason);
}

/// A host's Nodes, by inventory or else by the PTR names looked up so far.
pub fn find_host_nodes<'a>(reader: &TrackingReader<'a>, host: &'a Host) -> Vec<&'a Node> {
    let nodes = reader.find_nodes_of_host(host);
    if !nodes.is_empty() || !reader.has_unmatched_names() {
        return nodes;
    }
    reader.find_matching_nodes(host, &lookup_evidence::list_ptr_name_variants(reader, host).0)
}
