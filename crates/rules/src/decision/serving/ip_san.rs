//! Rule 3: an IP SAN belongs to the requestor's host and to no other.

use std::net::IpAddr;

use super::san_result::SanResult;
use crate::{
    decision::{
        EvidenceSource, Reason, Unhashed,
        host_match::{MatchSource, MatchedHost},
        lookup_evidence, registered_node,
    },
    inventory::Host,
    model::name::Name,
    store::{AddressEvidence, TrackingReader},
};

pub(super) fn check_ip_san<'a>(
    reader: &TrackingReader<'a>,
    matched: Option<&MatchedHost<'a>>,
    node: &'a Name,
    address: IpAddr,
) -> SanResult<'a> {
    if let Some(reservation) = reader.get_address_reservation(address) {
        let host = matched.map(|matched| matched.host);
        return SanResult::from_reason(Reason::ReservedAddress {
            address,
            reservation,
            host,
        });
    }
    let Some(&MatchedHost { host, source, .. }) = matched else {
        return SanResult::Rejected(None);
    };
    let mut owners = reader.find_address_owners(address);
    if owners.is_empty() {
        // A host of another cluster is not evidence, but its address still counts as assigned.
        owners = reader.find_foreign_address_owners(address);
    }
    let evidence = owners
        .list_hosts()
        .next()
        .and_then(|owner| reader.get_address_evidence(address, owner));
    if owners.count_others(host) > 0 {
        // Either all owners declare the address or none does.
        let is_declared = evidence.is_some_and(AddressEvidence::is_declared);
        let reason = Reason::AddressOfAnotherHost {
            address,
            host,
            owners,
            is_declared,
        };
        return if is_declared {
            SanResult::from_reason(reason)
        } else {
            SanResult::Undeclared(vec![reason])
        };
    }
    if source == MatchSource::RecoveredNode {
        match check_reported_address(reader, host, node, address) {
            Ok(()) => return SanResult::Verified(EvidenceSource::NodeStatus),
            Err(reason) if !registered_node::is_covered(reader, node) => {
                return SanResult::from_reason(reason);
            }
            Err(_) => {}
        }
    }
    match evidence {
        Some(evidence) => SanResult::Verified(EvidenceSource::InventoryAddress(evidence)),
        None => check_unowned_address(reader, host, node, address),
    }
}

/// A recovered Node keeps the primary addresses that its kubelet reported before this run.
fn check_reported_address<'a>(
    reader: &TrackingReader<'a>,
    host: &'a Host,
    node: &Name,
    address: IpAddr,
) -> Result<(), Reason<'a>> {
    if let Some(other) = reader.find_other_node_by_address(address, node) {
        return Err(Reason::AddressOfAnotherNode {
            address,
            host,
            node: Unhashed(other),
        });
    }
    if !reader.get_first_addresses(node).contains(&address) {
        return Err(Reason::AddressNotRecoverable(address));
    }
    match reader.find_egress_assignment(address, node) {
        Some(assignment) if assignment.node != Some(node) => Err(Reason::EgressAddress {
            address,
            assignment,
        }),
        _ => Ok(()),
    }
}

/// An address that no host has. Neither a range nor the current certificate outweighs an EgressIP,
/// or another Node that reports it.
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
            SanResult::from_reason(Reason::EgressAddress {
                address,
                assignment,
            })
        };
    }
    let by_dns = || lookup_evidence::verify_address_by_dns(reader, host, node, address);
    if let Some(other) = reader.find_other_node_by_address(address, node) {
        return SanResult::from_sources(
            &[&by_dns],
            Reason::AddressOfAnotherNode {
                address,
                host,
                node: Unhashed(other),
            },
        );
    }
    let range = reader
        .get_policy()
        .address_ranges
        .iter()
        .find(|range| range.0.contains(&address));
    let by_range = || {
        range
            .map(|range| EvidenceSource::AddressRange(range.0))
            .ok_or(None)
    };
    let by_certificate = || {
        lookup_evidence::verify_by_certificate(reader, node, |current| {
            current.addresses.contains(&address)
        })
    };
    SanResult::from_sources(
        &[&by_range, &by_dns, &by_certificate],
        Reason::AddressNotInInventory { address, host },
    )
}
