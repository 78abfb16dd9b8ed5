//! Serving CSRs. No SAN may be reserved, as the API VIP is (`store::reserved`). After rule 1, in `host_match`:
//!
//! 2. every DNS SAN matches the requestor's host, and none is another Node's name;
//! 3. every IP SAN belongs to that host and to no other.

use std::{collections::BTreeSet, net::IpAddr};

use super::{
    DecisionBuilder, EvidenceSource, IgnoreReason, PassedCheck, Reason, Unhashed, host_match,
    lookup_evidence::{self, EvidenceResult},
    unmatched_node,
};
use crate::{
    inventory::Host,
    model::name::Name,
    store::{AddressEvidence, TrackingReader},
};

/// The SANs that a declaration would make valid. One remedy declares all of a type, because each command replaces the
/// whole annotation.
#[derive(Default)]
pub struct UndeclaredSans {
    pub names: Vec<Name>,
    pub addresses: Vec<IpAddr>,
}

enum SanResult<'a> {
    Verified(EvidenceSource<'a>),
    Rejected(Reason<'a>),
    /// A declaration would make the SAN valid. The first reason is followed by those of the lookups.
    Undeclared(Vec<Reason<'a>>),
}

pub(super) fn check_sans<'a>(builder: &mut DecisionBuilder<'a>, node: &'a Name) {
    let (csr, mut names) = (builder.csr, BTreeSet::new());
    for san in &csr.parsed.dns_names {
        match Name::parse_dns_name(san) {
            Some(name) if name == *node => {}
            Some(name) => _ = names.insert(name),
            None if san.contains('*') => builder.add_reason(Reason::WildcardSan(san)),
            None => builder.add_reason(Reason::InvalidDnsSan(san)),
        }
    }
    for name in names {
        let result = check_dns_san(&builder.reader, builder.host, node, &name)
            .or_else(|| builder.recovered_node.map(|_| SanResult::Rejected(Reason::NameNotRecoverable(name.clone()))));
        if matches!(result, Some(SanResult::Undeclared(_))) {
            builder.undeclared_sans.names.push(name.clone());
        }
        add_result(builder, result, |source| PassedCheck::DnsSan { name, source });
    }
    for address in csr.parsed.addresses.iter().copied().collect::<BTreeSet<_>>() {
        let result = check_ip_san(&builder.reader, builder.host, node, address).or_else(|| {
            let reason = unmatched_node::check_address(&builder.reader, builder.recovered_node?, address);
            Some(reason.map_or(SanResult::Verified(EvidenceSource::NodeStatus), SanResult::Rejected))
        });
        if matches!(result, Some(SanResult::Undeclared(_))) {
            builder.undeclared_sans.addresses.push(address);
        }
        add_result(builder, result, |source| PassedCheck::IpSan { address, source });
    }
    if csr.parsed.is_large() {
        // Records the dependency: the store drops SANs of this CSR once enough newer ones exist.
        builder.reader.get_csr(&csr.name);
    }
    if csr.parsed.dropped_san_count > 0 && !builder.has_reasons() {
        builder.ignore_reason = Some(IgnoreReason::Superseded);
    }
}

fn add_result<'a>(
    builder: &mut DecisionBuilder<'a>,
    result: Option<SanResult<'a>>,
    to_check: impl FnOnce(EvidenceSource<'a>) -> PassedCheck<'a>,
) {
    match result {
        Some(SanResult::Verified(source)) => builder.add_passed_check(to_check(source)),
        Some(SanResult::Rejected(reason)) => builder.add_reason(reason),
        Some(SanResult::Undeclared(reasons)) => builder.add_reasons(reasons),
        None => {}
    }
}

/// Tries each source in order, and stops at the first evidence. With none, `reason` leads the result.
fn try_sources<'a>(sources: &[&dyn Fn() -> EvidenceResult<'a>], reason: Reason<'a>) -> SanResult<'a> {
    let mut reasons = vec![reason];
    for source in sources {
        match source() {
            Ok(evidence) => return SanResult::Verified(evidence),
            Err(lookup_reason) => reasons.extend(lookup_reason),
        }
    }
    SanResult::Undeclared(reasons)
}

/// `None` only if `host` is `None`.
fn check_dns_san<'a>(
    reader: &TrackingReader<'a>,
    host: Option<&'a Host>,
    node: &'a Name,
    name: &Name,
) -> Option<SanResult<'a>> {
    if let Some(reason) = host_match::check_forbidden_name(reader, name, host) {
        return Some(SanResult::Rejected(reason));
    }
    if reader.get_node(name.as_str()).is_some() {
        return Some(SanResult::Rejected(Reason::NameOfAnotherNode(name.clone())));
    }
    let (host, owners) = (host?, reader.find_hosts_by_name(name));
    Some(match reader.get_name_evidence(name, host) {
        Some(evidence) if owners.is_only(host) => SanResult::Verified(EvidenceSource::InventoryName(evidence)),
        _ if owners.is_empty() => {
            let by_dns = || lookup_evidence::verify_name_by_dns(reader, host, name);
            let by_certificate =
                || lookup_evidence::verify_by_certificate(reader, node, |current| current.names.contains(name));
            try_sources(&[&by_dns, &by_certificate], Reason::NameNotInInventory { name: name.clone(), host })
        }
        _ => SanResult::Rejected(Reason::NameOfAnotherHost { name: name.clone(), host, owners }),
    })
}

/// `None` only if `host` is `None`.
fn check_ip_san<'a>(
    reader: &TrackingReader<'a>,
    host: Option<&'a Host>,
    node: &'a Name,
    address: IpAddr,
) -> Option<SanResult<'a>> {
    if let Some(reservation) = reader.get_address_reservation(address) {
        return Some(SanResult::Rejected(Reason::ReservedAddress { address, reservation, host }));
    }
    let (host, mut owners) = (host?, reader.find_address_owners(address));
    if owners.is_empty() {
        // A host of another cluster is not evidence, but its address still counts as assigned.
        owners = reader.find_foreign_address_owners(address);
    }
    let Some(first_owner) = owners.list_hosts().next() else {
        return Some(check_unowned_address(reader, host, node, address));
    };
    Some(match reader.get_address_evidence(address, first_owner) {
        Some(evidence) if owners.is_only(host) => SanResult::Verified(EvidenceSource::InventoryAddress(evidence)),
        // Either all owners declare the address or none does.
        evidence if evidence.is_some_and(AddressEvidence::is_declared) => {
            SanResult::Rejected(Reason::AddressOfAnotherHost { address, host, owners, is_declared: true })
        }
        _ => SanResult::Undeclared(vec![Reason::AddressOfAnotherHost { address, host, owners, is_declared: false }]),
    })
}

/// An address that no host has. Neither a range nor the current certificate outweighs an EgressIP, or
/// another Node that reports it.
fn check_unowned_address<'a>(
    reader: &TrackingReader<'a>,
    host: &'a Host,
    node: &'a Name,
    address: IpAddr,
) -> SanResult<'a> {
    if let Some(assignment) = reader.find_egress_assignment(address, node) {
        return if assignment.node == Some(node) {
            SanResult::Verified(EvidenceSource::EgressIp(assignment.object_name))
        } else {
            SanResult::Rejected(Reason::EgressAddress { address, assignment })
        };
    }
    let by_dns = || lookup_evidence::verify_address_by_dns(reader, host, node, address);
    if let Some(other) = reader.find_other_node_by_address(address, node) {
        return try_sources(&[&by_dns], Reason::AddressOfAnotherNode { address, host, node: Unhashed(other) });
    }
    let range = reader.get_policy().address_ranges.iter().find(|range| range.0.contains(&address));
    let by_range = || range.map(|range| EvidenceSource::AddressRange(range.0)).ok_or(None);
    let by_certificate =
        || lookup_evidence::verify_by_certificate(reader, node, |current| current.addresses.contains(&address));
    try_sources(&[&by_range, &by_dns, &by_certificate], Reason::AddressNotInInventory { address, host })
}
