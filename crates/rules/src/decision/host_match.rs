//! Matches the requested Node name to one host. This is rule 1 for client and serving CSRs alike.

use super::{
    DecisionBuilder, EvidenceSource, PassedCheck, RECOVER_FLAG, Reason, RuleResult, forbidden_name,
    lookup_evidence, recovered_node, registered_node,
};
use crate::{
    inventory::Host,
    model::{csr::CsrType, name::Name},
    store::TrackingReader,
    text::MAX_LIST_ITEMS,
};

pub(super) struct MatchedHost<'a> {
    pub host: &'a Host,
    pub source: MatchSource,
    _private: (),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MatchSource {
    Inventory,
    /// The name matches only a PTR name of the host.
    PtrRecord,
    /// The name matches no host, and `--recover` covers its Node.
    RecoveredNode,
    /// The name matches no host, and `trustRegisteredNodes` covers its Node. For serving CSRs only.
    RegisteredNode,
}

pub(super) fn match_host<'a>(
    builder: &mut DecisionBuilder<'a>,
    name: &'a Name,
) -> RuleResult<MatchedHost<'a>> {
    builder.hold_if_any(forbidden_name::check_forbidden_name(
        &builder.reader,
        name,
        None,
    ))?;
    let hosts = builder.reader.find_hosts_by_name(name);
    let (host, source) = if let Some(host) = hosts.get_only_host() {
        // The client and serving rules hold a host whose objects are no evidence.
        if host.status.is_trusted()
            && let Some(evidence) = builder.reader.get_name_evidence(name, host)
        {
            builder.add_passed_check(PassedCheck::NodeName {
                name,
                source: EvidenceSource::InventoryName(evidence),
            });
        }
        (host, MatchSource::Inventory)
    } else if !hosts.is_empty() {
        builder
            .candidate_hosts
            .extend(hosts.list_hosts().take(MAX_LIST_ITEMS));
        return builder.hold(Reason::AmbiguousName { name, hosts });
    } else if let Some(matched) = match_node(builder, name) {
        matched
    } else {
        (match_host_by_dns(builder, name)?, MatchSource::PtrRecord)
    };
    builder.host = Some(host);
    Ok(MatchedHost {
        host,
        source,
        _private: (),
    })
}

/// The two cases in which a Node that matches no host is evidence for its own name.
fn match_node<'a>(
    builder: &mut DecisionBuilder<'a>,
    name: &'a Name,
) -> Option<(&'a Host, MatchSource)> {
    let reader = &builder.reader;
    if recovered_node::is_authorized(reader, builder.csr, name) {
        let host = recovered_node::find_record_host(reader, name)?;
        let addresses = reader.get_first_addresses(name);
        builder.recovered_node = Some(name);
        builder.recovery_source = Some(RECOVER_FLAG);
        builder.add_passed_check(PassedCheck::UnmatchedNode { name, addresses });
        return Some((host, MatchSource::RecoveredNode));
    }
    if builder.csr.csr_type == CsrType::Serving && registered_node::is_covered(reader, name) {
        let host = reader.get_node_host(name)?;
        builder.add_passed_check(PassedCheck::RegisteredNode(name));
        return Some((host, MatchSource::RegisteredNode));
    }
    None
}

fn match_host_by_dns<'a>(
    builder: &mut DecisionBuilder<'a>,
    name: &'a Name,
) -> RuleResult<&'a Host> {
    let matches = match lookup_evidence::find_ptr_matches(&builder.reader, name) {
        Ok(matches) => matches,
        Err(lookup_reason) => {
            let (candidate, reason) = explain_missing_host(&builder.reader, name);
            builder.candidate_hosts.extend(candidate);
            return builder.hold_for_all([reason].into_iter().chain(lookup_reason));
        }
    };
    let [only] = matches[..] else {
        return builder.hold(Reason::AmbiguousPtrName { name, matches });
    };
    builder.add_passed_check(PassedCheck::NodeName {
        name,
        source: EvidenceSource::PtrRecord(only),
    });
    Ok(only.host)
}

/// The host that the first label of the qualified `name` matches.
fn find_host_by_label<'a>(reader: &TrackingReader<'a>, name: &Name) -> Option<&'a Host> {
    let label = name
        .get_domain()
        .and(name.get_first_label())
        .and_then(Name::parse_node_name)?;
    reader.find_hosts_by_name(&label).get_only_host()
}

/// The most specific of: a host that is not active, a host under another domain, no host at all.
fn explain_missing_host<'a>(
    reader: &TrackingReader<'a>,
    name: &'a Name,
) -> (Option<&'a Host>, Reason<'a>) {
    // Records the dependency: the message and the remedy name a host whose `nodeRef` is `name`.
    reader.list_node_ref_hosts(name).next();
    if let Some(host) = reader.find_best_match(name) {
        (Some(host), Reason::HostNotLive { name, host })
    } else if let Some(host) = find_host_by_label(reader, name) {
        (Some(host), Reason::UntrustedDomain { name, host })
    } else {
        (None, Reason::NoMatchingHost(name))
    }
}
