//! The change that would resolve a reason. `remedy_text` renders it as a command.

use std::net::IpAddr;

use jiff::SignedDuration;
use rules::{
    decision::{Decision, Reason, is_recoverable_node},
    inventory::{Host, InstallEvent},
    model::{csr::CsrType, name::Name, node::Readiness},
    store::{Reservation, TrackingReader},
};

use crate::{
    heartbeat::MAX_HEARTBEAT_AGE,
    root_cause::{find_requestor_host, find_root_cause},
    safeguards::{
        ENDPOINT_ADVICE, find_declaration_objection, format_unverified_advice,
        list_unverified_values,
    },
};

#[derive(Clone, PartialEq)]
pub enum Remedy<'a> {
    /// Add `names` to the host's `names` annotation or policy entry.
    DeclareNames { host: &'a Host, names: Vec<Name> },
    /// Add `addresses` to the host's `addresses` annotation or policy entry.
    DeclareAddresses {
        host: &'a Host,
        addresses: Vec<IpAddr>,
    },
    /// Give a recovery authorization for this host.
    RecoverHost(&'a Host),
    /// Give a recovery authorization for this CSR, by name.
    RecoverCsr(&'a str),
    /// Find the host that sent this CSR, and declare the name on it.
    IdentifyHost(&'a str),
    /// Delete a Node that predates the host's installation. If the host's `nodeRef` names it, the
    /// host then also needs a recovery authorization.
    DeleteNode {
        host: &'a Host,
        node: &'a Name,
        needs_recovery: bool,
    },
    /// Pass `--recover` for this unreachable Node, which matches no host.
    RecoverNode(&'a Name),
    /// There is no host at all: write the policy's `hosts`.
    ListHosts,
    /// Give the host a requestor of its own.
    CreateCredential(&'a Host),
    /// The declaration that would resolve the reason must not be suggested. This advice replaces
    /// it.
    Withheld(String),
    /// No declaration or authorization resolves the reason.
    Manual,
}

impl Remedy<'_> {
    /// Whether the planner can apply it to a copy of the store.
    pub fn can_be_simulated(&self) -> bool {
        matches!(
            self,
            Self::DeclareNames { .. }
                | Self::DeclareAddresses { .. }
                | Self::RecoverHost(_)
                | Self::RecoverCsr(_)
                | Self::RecoverNode(_)
                | Self::DeleteNode { .. }
        )
    }
}

/// The remedy for one of this decision's reasons.
pub fn get_remedy<'a>(decision: &Decision<'a>, reason: &Reason<'a>) -> Remedy<'a> {
    let remedy = get_confirmable_remedy(decision, reason);
    let Some((host, names, addresses)) = list_declared_values(decision, &remedy) else {
        return remedy;
    };
    match &list_unverified_values(decision, &names, &addresses)[..] {
        [] => remedy,
        values => Remedy::Withheld(format_unverified_advice(host, values)),
    }
}

/// Like [`get_remedy`], with the declarations that an operator must confirm by typing them.
pub(crate) fn get_confirmable_remedy<'a>(
    decision: &Decision<'a>,
    reason: &Reason<'a>,
) -> Remedy<'a> {
    let remedy = select_remedy(decision, reason);
    if remedy.can_be_simulated() && find_root_cause(decision).is_some() {
        return Remedy::Manual;
    }
    let Some((host, names, addresses)) = list_declared_values(decision, &remedy) else {
        return remedy;
    };
    find_declaration_objection(decision, host, &names, &addresses).map_or(remedy, Remedy::Withheld)
}

/// If `remedy` is a declaration: its host, and all the values that the CSR needs declared.
pub(crate) fn list_declared_values<'a>(
    decision: &Decision<'a>,
    remedy: &Remedy<'a>,
) -> Option<(&'a Host, Vec<Name>, Vec<IpAddr>)> {
    let undeclared = &decision.undeclared_sans;
    match remedy {
        Remedy::DeclareNames { host, names } => Some((
            host,
            names.clone(),
            [
                list_unowned_addresses(decision),
                undeclared.addresses.clone(),
            ]
            .concat(),
        )),
        Remedy::DeclareAddresses { host, addresses } => {
            Some((host, undeclared.names.clone(), addresses.clone()))
        }
        _ => None,
    }
}

fn select_remedy<'a>(decision: &Decision<'a>, reason: &Reason<'a>) -> Remedy<'a> {
    let csr_name = &*decision.csr.name;
    if decision.recovered_node.is_some() || decision.host.is_some_and(Host::is_node) {
        // No declaration on a host affects a Node that matches none.
        return Remedy::Manual;
    }
    if let Some((host, node, _)) = find_previous_node(decision, reason) {
        let needs_recovery = host
            .list_records()
            .any(|record| record.node_ref.as_deref() == Some(node.as_str()));
        return Remedy::DeleteNode {
            host,
            node,
            needs_recovery,
        };
    }
    match *reason {
        Reason::NoMatchingHost(name) => get_unmatched_name_remedy(decision, name),
        Reason::HostCredentialRequired(host) => Remedy::CreateCredential(host),
        Reason::UntrustedDomain { name, host } => Remedy::DeclareNames {
            host,
            names: vec![name.clone()],
        },
        Reason::ReservedName {
            reservation: Reservation::ControlPlaneEndpoint(_),
            ..
        }
        | Reason::ReservedAddress {
            reservation: Reservation::ControlPlaneEndpoint(_),
            ..
        } => Remedy::Withheld(ENDPOINT_ADVICE.into()),
        Reason::NameNotInInventory { host, .. } => Remedy::DeclareNames {
            host,
            names: decision.undeclared_sans.names.clone(),
        },
        Reason::AddressNotInInventory { host, .. }
        | Reason::AddressOfAnotherNode { host, .. }
        | Reason::AddressOfAnotherHost {
            host,
            is_declared: false,
            ..
        } => Remedy::DeclareAddresses {
            host,
            addresses: decision.undeclared_sans.addresses.clone(),
        },
        Reason::NodeUnreachable {
            recoverable_host: Some(host),
            ..
        }
        | Reason::DanglingNodeRef { host, .. }
        | Reason::JoinWindowClosed {
            host,
            is_recoverable: true,
            ..
        }
        | Reason::MissingJoinUntil(host) => Remedy::RecoverHost(host),
        // The remedy for the host's Node also reopens the window.
        Reason::JoinWindowClosed { .. } => {
            let others = decision
                .list_reasons()
                .filter(|other| !matches!(other, Reason::JoinWindowClosed { .. }));
            let mut remedies = others.map(|other| select_remedy(decision, other));
            remedies
                .find(|remedy| {
                    matches!(
                        remedy,
                        Remedy::RecoverHost(_)
                            | Remedy::DeleteNode {
                                needs_recovery: true,
                                ..
                            }
                    )
                })
                .unwrap_or(Remedy::Manual)
        }
        Reason::HostAlreadyClaimed {
            has_node: false, ..
        } => Remedy::RecoverCsr(csr_name),
        _ => Remedy::Manual,
    }
}

fn get_unmatched_name_remedy<'a>(decision: &Decision<'a>, name: &'a Name) -> Remedy<'a> {
    if let Some(host) = find_requestor_host(decision.store, decision.csr)
        .or_else(|| find_node_ref_host(decision, name))
    {
        Remedy::DeclareNames {
            host,
            names: vec![name.clone()],
        }
    } else if is_recoverable_node(&TrackingReader::new(decision.store), decision.csr, name) {
        Remedy::RecoverNode(name)
    } else if decision.store.get_inventory().list_hosts().next().is_none() {
        Remedy::ListHosts
    } else {
        Remedy::IdentifyHost(&decision.csr.name)
    }
}

/// The one host whose `nodeRef` is the unmatched `name`, if it is live and no Node matches it by
/// name.
pub fn find_node_ref_host<'a>(decision: &Decision<'a>, name: &Name) -> Option<&'a Host> {
    let reader = TrackingReader::new(decision.store);
    let hosts: Vec<_> = reader.list_node_ref_hosts(name).take(2).collect();
    hosts.first().copied().filter(|host| {
        hosts.len() == 1 && host.is_live() && reader.find_nodes_of_host(host).is_empty()
    })
}

/// How long before the CSR the Node `name` last reported, if it is not yet unreachable although it
/// has stopped.
pub fn get_stale_heartbeat_age(decision: &Decision<'_>, name: &Name) -> Option<SignedDuration> {
    let node = decision
        .store
        .get_nodes()
        .get(name)
        .filter(|node| node.readiness != Readiness::Unreachable)?;
    Some(
        decision
            .csr
            .spec
            .created_at?
            .duration_since(node.get_report_time()?),
    )
    .filter(|age| *age > MAX_HEARTBEAT_AGE)
}

/// The Node of `reason` and the start of the host's installation, if that Node had stopped
/// reporting by then and the CSR is from that installation. A Node that is merely older than the
/// host's objects may be the host's own.
pub fn find_previous_node<'a>(
    decision: &Decision<'a>,
    reason: &Reason<'a>,
) -> Option<(&'a Host, &'a Name, InstallEvent<'a>)> {
    let (Reason::NodeExists(name)
    | Reason::NodeUnreachable { node: name, .. }
    | Reason::HostAlreadyJoined {
        node: name,
        is_node_ref: false,
        ..
    }) = *reason
    else {
        return None;
    };
    let (host, node) = (
        decision.host.filter(|host| host.is_live())?,
        decision.store.get_nodes().get(name)?,
    );
    let window = TrackingReader::new(decision.store).get_join_window(host);
    if host
        .list_records()
        .all(|record| record.started_at.is_none())
    {
        return None;
    }
    let start = window.start?;
    let stopped_at = node.get_unreachable_since().or_else(|| {
        get_stale_heartbeat_age(decision, name).and(node.get_report_time().max(node.created_at))
    })?;
    (stopped_at < start.time && window.contains(decision.csr.spec.created_at?))
        .then_some((host, name, start))
}

/// For a serving CSR whose name matches no host: its IP SANs that are neither reserved nor any
/// host's.
pub fn list_unowned_addresses(decision: &Decision<'_>) -> Vec<IpAddr> {
    let reader = TrackingReader::new(decision.store);
    let is_unmatched_serving = decision.host.is_none() && decision.csr.csr_type == CsrType::Serving;
    let is_unowned = |address: &IpAddr| {
        reader.get_address_reservation(*address).is_none()
            && reader.find_address_owners(*address).is_empty()
            && decision.csr.node.iter().all(|node| {
                reader.find_egress_assignment(*address, node).is_none()
                    && reader.find_other_node_by_address(*address, node).is_none()
            })
    };
    decision
        .csr
        .parsed
        .addresses
        .iter()
        .copied()
        .filter(|address| is_unmatched_serving && is_unowned(address))
        .collect()
}
