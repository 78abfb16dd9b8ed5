//! Serving CSRs. No SAN may be reserved, as the API VIP is (`store::reserved`). After rule 1, in
//! `host_match`:
//!
//! 2. every DNS SAN matches the requestor's host, and none is another Node's name;
//! 3. every IP SAN belongs to that host and to no other;
//! 4. the host has no older Node under another name.

mod dns_san;
mod ip_san;
mod san_result;

use std::{cmp::Ordering, collections::BTreeSet};

use self::san_result::SanResult;
use super::{
    DecisionBuilder, IgnoreReason, PassedCheck, Reason, RuleResult,
    host_match::{MatchSource, MatchedHost},
    host_nodes::HostNodes,
};
use crate::model::{name::Name, node::Node};

#[expect(dead_code, reason = "the fields exist to be required")]
pub(super) struct ServingEvidence {
    readable_host: ReadableHost,
    dns_sans: VerifiedDnsSans,
    ip_sans: VerifiedIpSans,
    only_identity: OnlyIdentity,
    all_sans: AllSansChecked,
}

struct ReadableHost;
struct VerifiedDnsSans;
struct VerifiedIpSans;
struct OnlyIdentity;
struct AllSansChecked;

/// `node` is the requestor. Without `matched` the SANs are checked only for further reasons.
pub(super) fn check_serving_csr<'a>(
    builder: &mut DecisionBuilder<'a>,
    node: &'a Name,
    matched: Option<&MatchedHost<'a>>,
) -> RuleResult<ServingEvidence> {
    let readable_host = check_readable_host(builder, node, matched);
    let dns_sans = check_dns_sans(builder, node, matched);
    let ip_sans = check_ip_sans(builder, node, matched);
    let only_identity = check_only_identity(builder, node, matched);
    let all_sans = check_no_san_dropped(builder);
    Ok(ServingEvidence {
        readable_host: readable_host?,
        dns_sans: dns_sans?,
        ip_sans: ip_sans?,
        only_identity: only_identity?,
        all_sans: all_sans?,
    })
}

/// A host that is no longer live keeps its renewals, since it may be draining.
fn check_readable_host<'a>(
    builder: &mut DecisionBuilder<'a>,
    node: &'a Name,
    matched: Option<&MatchedHost<'a>>,
) -> RuleResult<ReadableHost> {
    match matched.map(|matched| matched.host) {
        Some(host) if host.status.is_trusted() => Ok(ReadableHost),
        host => builder.hold_for_all(host.map(|host| Reason::HostNotLive { name: node, host })),
    }
}

fn check_dns_sans<'a>(
    builder: &mut DecisionBuilder<'a>,
    node: &'a Name,
    matched: Option<&MatchedHost<'a>>,
) -> RuleResult<VerifiedDnsSans> {
    let (mut names, mut invalid_sans) = (BTreeSet::new(), Vec::new());
    for san in &builder.csr.parsed.dns_names {
        match Name::parse_dns_name(san) {
            Some(name) => _ = names.insert(name),
            None if san.contains('*') => invalid_sans.push(Reason::WildcardSan(san)),
            None => invalid_sans.push(Reason::InvalidDnsSan(san)),
        }
    }
    // Rule 1 covers the requestor's own name.
    names.remove(node);
    let mut result = builder.hold_if_any(invalid_sans);
    for name in names {
        match dns_san::check_dns_san(&builder.reader, matched, node, &name) {
            SanResult::Verified(source) => {
                builder.add_passed_check(PassedCheck::DnsSan { name, source });
            }
            SanResult::Rejected(reason) => result = builder.hold_for_all(reason),
            SanResult::Undeclared(reasons) => {
                builder.undeclared_sans.names.push(name);
                result = builder.hold_for_all(reasons);
            }
        }
    }
    result.map(|()| VerifiedDnsSans)
}

fn check_ip_sans<'a>(
    builder: &mut DecisionBuilder<'a>,
    node: &'a Name,
    matched: Option<&MatchedHost<'a>>,
) -> RuleResult<VerifiedIpSans> {
    let mut result = Ok(VerifiedIpSans);
    for address in BTreeSet::from_iter(builder.csr.parsed.addresses.iter().copied()) {
        match ip_san::check_ip_san(&builder.reader, matched, node, address) {
            SanResult::Verified(source) => {
                builder.add_passed_check(PassedCheck::IpSan { address, source });
            }
            SanResult::Rejected(reason) => result = builder.hold_for_all(reason),
            SanResult::Undeclared(reasons) => {
                builder.undeclared_sans.addresses.push(address);
                result = builder.hold_for_all(reasons);
            }
        }
    }
    result
}

/// Rule 4. Kubernetes cannot revoke the client certificate of a host's previous name, and a newer
/// Node must not take the renewals from an older one.
fn check_only_identity<'a>(
    builder: &mut DecisionBuilder<'a>,
    node: &'a Name,
    matched: Option<&MatchedHost<'a>>,
) -> RuleResult<OnlyIdentity> {
    let host = match matched {
        Some(MatchedHost {
            host,
            source: MatchSource::Inventory | MatchSource::PtrRecord,
            ..
        }) => *host,
        // Such a Node is its host's only one.
        Some(_) => return Ok(OnlyIdentity),
        None => return builder.hold_for_all([]),
    };
    let reader = &builder.reader;
    let own_created_at = reader
        .get_node(node.as_str())
        .and_then(|own| own.created_at);
    let compare_age = |other: &Node| Some(own_created_at?.cmp(&other.created_at?));
    let host_nodes = HostNodes::find(reader, host, node);
    let host_addresses = reader.list_host_addresses(host);
    let sans = builder.csr.parsed.addresses.iter().copied();
    let requested_addresses = sans.filter(|san| host_addresses.contains(san)).collect();
    // Any node can steer a `nodeRef` or report an address, so a tie causes no hold there.
    let unknown_node = host_nodes.find_unknown_node(reader, host, &requested_addresses, |other| {
        !compare_age(other).is_some_and(Ordering::is_le)
    });
    // A Node whose name is ambiguous may be the other host's, unless it has this one's address.
    let is_of_host = |other: &Node| {
        reader.find_hosts_by_name(&other.name).len() <= 1
            || other
                .addresses
                .iter()
                .any(|address| host_addresses.contains(address))
    };
    let is_other_identity = |other: &&Node| other.name != *node && is_of_host(other);
    let other_nodes = host_nodes.nodes.into_iter().filter(is_other_identity);
    let mut others: Vec<_> = other_nodes
        .filter(|other| !compare_age(other).is_some_and(Ordering::is_lt))
        .collect();
    others.extend(unknown_node.map(|(other, _)| other));
    let reasons = others.into_iter().map(|other| Reason::SecondIdentity {
        host,
        node: &other.name,
    });
    builder.hold_if_any(reasons.chain(host_nodes.lookup_reason))?;
    Ok(OnlyIdentity)
}

/// The store drops SANs of a large CSR once its requestor has enough newer ones.
fn check_no_san_dropped(builder: &mut DecisionBuilder) -> RuleResult<AllSansChecked> {
    let csr = builder.csr;
    if csr.parsed.is_large() {
        // Records the dependency.
        builder.reader.get_csr(&csr.name);
    }
    match csr.parsed.dropped_san_count {
        0 => Ok(AllSansChecked),
        _ if builder.has_reasons() => builder.hold_for_all([]),
        _ => builder.ignore(IgnoreReason::Superseded),
    }
}
