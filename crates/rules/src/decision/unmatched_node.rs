//! `approve --recover` for an unreachable Node that matches no host. Nothing but the operator's authorization and what
//! the kubelet once wrote is evidence here, so the policy's and the annotation's deadlines do not reach this far.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};

use super::{
    AddressConflict, DecisionBuilder, PassedCheck, RECOVER_FLAG, Reason, host_match, lookup_evidence, serving,
};
use crate::{
    inventory::Host,
    model::{
        csr::{Csr, CsrType},
        name::Name,
    },
    policy::settings::Recovery,
    store::TrackingReader,
};

/// Whether `name` is a Node's, and no host or policy rules out its recovery.
fn is_eligible(reader: &TrackingReader, name: &Name) -> bool {
    let has_declared_requestor = |host: &Host| host.get_requestor().is_some_and(|requestor| requestor.is_declared());
    !reader.get_policy().require_host_credential
        && reader.get_node(name.as_str()).is_some()
        // A host whose Machine was not read may have a declared requestor.
        && !reader.has_unread_machine(name)
        && reader.find_best_match(name).is_none()
        && host_match::check_forbidden_name(reader, name, None).is_none()
        && !reader.list_node_ref_hosts(name).any(|host| !host.is_live() || has_declared_requestor(host))
        // An untrusted domain must not be a way around a declared requestor.
        && !name.get_first_label().and_then(Name::parse_node_name).is_some_and(|label| reader.list_all_matching_hosts(&label).into_iter().any(has_declared_requestor))
        // A PTR lookup that is pending or has failed could still match a host.
        && matches!(lookup_evidence::find_ptr_matches(reader, name), Err(None | Some(Reason::NoPtrRecord(_))))
}

/// The earliest creation time of a client CSR that can recover the Node `name`. `None` unless it is unreachable.
fn get_recovery_start(reader: &TrackingReader, name: &Name) -> Option<Timestamp> {
    reader.get_node(name.as_str())?.get_unreachable_since()?.checked_add(SignedDuration::from_nanos(1)).ok()
}

fn is_recovery_csr(reader: &TrackingReader, csr: &Csr, name: &Name) -> bool {
    csr.csr_type == CsrType::Client
        && get_recovery_start(reader, name).is_some_and(|start| csr.spec.created_at >= Some(start))
        && !reader.is_host_requestor(&csr.spec.username)
}

/// Whether `--recover` would cover the client CSR `csr`.
pub fn is_recoverable(reader: &TrackingReader, csr: &Csr, name: &Name) -> bool {
    is_recovery_csr(reader, csr, name) && is_eligible(reader, name)
}

/// Whether this run has approved a client CSR for `name`, or is about to.
fn has_client_approval(reader: &TrackingReader, recovery: &Recovery, name: &Name) -> bool {
    let is_approvable = |csr: &Csr| {
        csr.is_pending()
            && csr.is_valid_client()
            && csr.node.as_ref() == Some(name)
            && is_recovery_csr(reader, csr, name)
    };
    let newest = reader.find_newest_shared_csr(name, Timestamp::MIN..=Timestamp::MAX).map(|(_, csr)| csr);
    let named = recovery.csr_names.iter().filter_map(|csr_name| reader.get_csr(csr_name));
    reader.is_approved_in_this_run(name)
        || reader.get_policy().approve_client
            && check_admission_record(reader, name).is_none()
            && named.chain(newest.filter(|csr| recovery.covers_csr(&csr.name))).any(is_approvable)
}

/// Whether this run's `--recover` covers `csr`, which requests `name`.
pub(super) fn is_authorized(reader: &TrackingReader, csr: &Csr, name: &Name) -> bool {
    let Some(recovery) = reader.get_recovery() else { return false };
    let selects_node = |selector: &String| {
        Name::parse_dns_name(selector).as_ref() == Some(name) && reader.list_selected_hosts(selector).is_empty()
    };
    if !recovery.hosts.is_empty() && !recovery.hosts.iter().any(selects_node) {
        return false;
    }
    if csr.csr_type != CsrType::Serving {
        return recovery.covers_csr(&csr.name) && is_recoverable(reader, csr, name);
    }
    reader.get_service_addresses().is_some() && is_eligible(reader, name) && has_client_approval(reader, recovery, name)
}

fn check_admission_record<'a>(reader: &TrackingReader<'a>, name: &Name) -> Option<Reason<'a>> {
    let record = reader.get_admission_record_by_id(name.as_str())?;
    Some(Reason::InvalidNodeAdmissionRecord { record_name: &record.name, error: record.claim.as_ref().err()? })
}

/// The checks of a CSR for which [`is_authorized`] is true.
pub(super) fn check_csr<'a>(builder: &mut DecisionBuilder<'a>, name: &'a Name) {
    (builder.recovered_node, builder.recovery_source) = (Some(name), Some(RECOVER_FLAG));
    builder.add_passed_check(PassedCheck::UnmatchedNode { name, addresses: builder.reader.get_first_addresses(name) });
    if builder.csr.csr_type == CsrType::Serving {
        serving::check_sans(builder, name);
    } else {
        builder.add_reasons(check_admission_record(&builder.reader, name));
    }
}

/// Why the recovered Node `name` cannot have `address`, which is not reserved.
pub(super) fn check_address<'a>(reader: &TrackingReader<'a>, name: &Name, address: IpAddr) -> Option<Reason<'a>> {
    let owners = [reader.find_address_owners(address), reader.find_foreign_address_owners(address)];
    let conflict = if reader.get_service_addresses().is_none_or(|addresses| addresses.contains(&address)) {
        AddressConflict::ApiService
    } else if let Some(owner) = owners.iter().find_map(|owners| owners.list_hosts().next()) {
        AddressConflict::Host(owner)
    } else if let Some(other) = reader.find_other_node_by_address(address, name) {
        AddressConflict::Node(other)
    } else if !reader.get_first_addresses(name).contains(&address) {
        AddressConflict::NotPrimary
    } else {
        let assignment = reader.find_egress_assignment(address, name)?;
        return (assignment.node != Some(name)).then_some(Reason::EgressAddress { address, assignment });
    };
    Some(Reason::AddressNotRecoverable { address, conflict })
}
