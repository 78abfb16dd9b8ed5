//! `approve --recover` for an unreachable Node that matches no host. Nothing but the operator's
//! authorization and what the kubelet once wrote is evidence here, so the policy's and the
//! annotation's deadlines do not reach this far.

use jiff::Timestamp;

use super::{authorization, forbidden_name, host_nodes, lookup_evidence};
use crate::{
    inventory::Host,
    model::{
        csr::{Csr, CsrType},
        name::Name,
        node::Node,
    },
    policy::settings::Recovery,
    store::TrackingReader,
};

/// A first label that more hosts share identifies none of them.
const MAX_RELATED_HOSTS: usize = 8;

/// Whether this run's `--recover` covers `csr`, which requests `name`.
pub(super) fn is_authorized(reader: &TrackingReader, csr: &Csr, name: &Name) -> bool {
    let Some(recovery) = reader.get_recovery() else {
        return false;
    };
    let is_covered = if csr.csr_type == CsrType::Serving {
        is_eligible(reader, name) && has_client_approval(reader, recovery, name)
    } else {
        recovery.covers_csr(&csr.name) && is_recoverable(reader, csr, name)
    };
    is_covered && is_included(reader, recovery, name) && !is_excluded(reader, recovery, name)
}

/// Whether `--recover` would cover the client CSR `csr`.
pub fn is_recoverable(reader: &TrackingReader, csr: &Csr, name: &Name) -> bool {
    is_recovery_csr(reader, csr, name) && is_eligible(reader, name)
}

/// The host whose admission record takes the recovery of the Node `name`.
pub(super) fn find_record_host<'a>(reader: &TrackingReader<'a>, name: &Name) -> Option<&'a Host> {
    find_own_host(reader, name).or_else(|| reader.get_node_host(name))
}

/// The host that the unmatched Node `name` belongs to, as when its domain is not trusted: the only
/// live host that has it as `nodeRef` or by first label, and that has no other Node.
pub fn find_own_host<'a>(reader: &TrackingReader<'a>, name: &Name) -> Option<&'a Host> {
    let node = reader.get_node(name.as_str())?;
    if reader
        .list_related_hosts(name)
        .nth(MAX_RELATED_HOSTS)
        .is_some()
    {
        return None;
    }
    let mut hosts = reader
        .list_related_hosts(name)
        .filter(|host| host.is_live() && !has_other_node(reader, host, name));
    let host = hosts.next()?;
    let is_unique = hosts.all(|other| other.is_same(host));
    (is_unique && !host_nodes::is_provisioned_after(reader, host, node)).then_some(host)
}

/// Whether a Node other than `name` matches `host`, is its `nodeRef`, or is unmatched and has one
/// of its first labels.
fn has_other_node<'a>(reader: &TrackingReader<'a>, host: &'a Host, name: &Name) -> bool {
    let referenced = host
        .get_node_ref()
        .and_then(|node_name| reader.get_node(node_name));
    let labels = host
        .list_all_names()
        .filter_map(|own| own.value.get_first_label());
    let unmatched = labels
        .flat_map(|label| reader.list_nodes_by_label(label))
        .filter(|node| reader.find_hosts_by_name(&node.name).is_empty());
    let mut nodes = host_nodes::find_host_nodes(reader, host)
        .into_iter()
        .chain(referenced)
        .chain(unmatched);
    nodes.any(|node| node.name != *name)
}

fn is_included(reader: &TrackingReader, recovery: &Recovery, name: &Name) -> bool {
    let mut selectors = recovery.hosts.list_for_name(name);
    recovery.hosts.is_empty()
        || selectors.any(|selector| reader.list_selected_hosts(selector).is_empty())
}

fn is_excluded(reader: &TrackingReader, recovery: &Recovery, name: &Name) -> bool {
    if recovery.excluded_hosts.is_empty() {
        return false;
    }
    recovery.excluded_hosts.list_for_name(name).next().is_some()
        || reader
            .list_related_hosts(name)
            .any(|host| authorization::is_excluded(reader, recovery, host))
}

/// Whether `name` is an unmatched Node's, and neither a host nor the policy rules out its recovery.
fn is_eligible(reader: &TrackingReader, name: &Name) -> bool {
    reader.get_node(name.as_str()).is_some()
        && forbidden_name::is_allowed_name(reader, name)
        && is_unmatched(reader, name)
        && accepts_shared_credential(reader, name)
}

fn is_unmatched(reader: &TrackingReader, name: &Name) -> bool {
    reader.find_best_match(name).is_none()
        && reader.list_node_ref_hosts(name).all(Host::is_live)
        && lookup_evidence::has_no_ptr_match(reader, name)
}

/// An untrusted domain must not be a way around a declared requestor, and a host whose Machine was
/// not read may have one.
fn accepts_shared_credential(reader: &TrackingReader, name: &Name) -> bool {
    !reader.get_policy().require_host_credential
        && !reader.has_unread_machine(name)
        && !reader
            .list_related_hosts(name)
            .any(Host::has_declared_requestor)
}

/// Whether `csr` is from a shared bootstrap identity, and was created after the unreachable Node
/// `name` last reported.
fn is_recovery_csr(reader: &TrackingReader, csr: &Csr, name: &Name) -> bool {
    let Some(reported_at) = reader
        .get_node(name.as_str())
        .and_then(Node::get_unreachable_since)
    else {
        return false;
    };
    csr.csr_type == CsrType::Client
        && csr.spec.created_at > Some(reported_at)
        && !reader.is_host_requestor(&csr.spec.username)
}

/// Whether this run has approved a client CSR for `name`, or is about to. In the second case the
/// serving CSR yields no `Approved` yet.
fn has_client_approval(reader: &TrackingReader, recovery: &Recovery, name: &Name) -> bool {
    if reader.is_approved_in_this_run(name) {
        return true;
    }
    let record = find_record_host(reader, name).and_then(|host| reader.get_admission_record(host));
    if !reader.get_policy().approve_client || record.is_some_and(|record| record.claim.is_err()) {
        return false;
    }
    let is_approvable = |csr: &Csr| {
        let is_valid = csr.is_pending() && csr.is_valid_client();
        is_valid && csr.node.as_ref() == Some(name) && is_recovery_csr(reader, csr, name)
    };
    if recovery.csr_names.is_empty() {
        let newest = reader.find_newest_shared_csr(name, Timestamp::MIN..=Timestamp::MAX);
        return newest.is_some_and(|(_, csr)| is_approvable(csr));
    }
    recovery
        .csr_names
        .iter()
        .filter_map(|csr_name| reader.get_csr(csr_name))
        .any(is_approvable)
}
