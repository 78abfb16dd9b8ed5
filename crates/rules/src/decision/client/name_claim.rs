//! Rule 4: one host, one name. Matching by first label must not let one host yield two identities.

use jiff::Timestamp;

use super::{context::ClientContext, join_window, requestor};
use crate::{
    decision::{
        ClaimSource, Claimant, DecisionBuilder, PassedCheck, Reason, RuleResult, Unhashed,
        forbidden_name,
    },
    inventory::Host,
    model::{
        admission_record::{AdmissionRecord, Claim},
        csr::Csr,
        name::Name,
    },
    store::{CsrCategory, TrackingReader},
};

/// The host's admission record is absent or readable.
pub(super) struct ValidRecord(());

pub(super) struct OnlyName(ValidRecord);

pub(super) fn check_record<'a>(
    builder: &mut DecisionBuilder<'a>,
    host: &'a Host,
) -> RuleResult<ValidRecord> {
    if let Some(record) = builder.reader.get_admission_record(host)
        && let Err(error) = &record.claim
    {
        return builder.hold(Reason::InvalidAdmissionRecord {
            host,
            record_name: &record.name,
            error,
        });
    }
    Ok(ValidRecord(()))
}

pub(super) fn check_name_claim<'a>(
    builder: &mut DecisionBuilder<'a>,
    context: &ClientContext<'a>,
    name: &Name,
) -> RuleResult<OnlyName> {
    let host = context.host;
    let valid_record = check_record(builder, host);
    let reader = &builder.reader;
    let names = list_requested_names(reader, context);
    // Naming a CSR replaces the claim, but never the name of an existing Node.
    let overriding_authorization = if context.has_node() {
        None
    } else {
        context.get_named_authorization()
    };
    let claimants = if overriding_authorization.is_some() {
        Vec::from_iter(to_claimant(
            find_newest_named_csr(reader, context, &names),
            ClaimSource::NamedCsr,
        ))
    } else if context
        .host_nodes
        .nodes
        .iter()
        .any(|node| node.name == *name)
    {
        Vec::new()
    } else {
        list_claimants(reader, context, &names)
    };
    if let Some(claimant) = claimants.into_iter().find(|claimant| claimant.node != name) {
        let has_node = context.has_node();
        return builder.hold(Reason::HostAlreadyClaimed {
            host,
            claimant: Unhashed(claimant),
            has_node,
        });
    }
    if let Some(authorization) = overriding_authorization {
        builder.recovery_source = Some(authorization.source);
    }
    builder.add_passed_check(PassedCheck::NotClaimed(host));
    Ok(OnlyName(valid_record?))
}

/// The names that match the host, and have a valid CSR or a claim.
fn list_requested_names(reader: &TrackingReader, context: &ClientContext) -> Vec<Name> {
    let has_csr_or_claim = |name: &Name| {
        reader
            .find_newest_csr(
                name,
                CsrCategory::ValidClient,
                Timestamp::MIN..=Timestamp::MAX,
            )
            .is_some()
            || requestor::find_newest_valid_csr(
                reader,
                context,
                name,
                Timestamp::MIN..=Timestamp::MAX,
            )
            .is_some()
            || reader.is_claimed(name)
    };
    reader.list_matching_names(
        context.host,
        &context.host_nodes.ptr_names,
        has_csr_or_claim,
    )
}

/// A name must agree with both kinds of claim, so that a record cannot admit a CSR that an approved
/// CSR excludes. With neither, the newest valid CSR has the host.
fn list_claimants<'a>(
    reader: &TrackingReader<'a>,
    context: &ClientContext,
    names: &[Name],
) -> Vec<Claimant<'a>> {
    let approved = reader.find_latest_approved_csr(names, context.window.get_start_time());
    let mut claimants = Vec::from_iter(find_recorded_claim(reader, context, names));
    claimants.extend(to_claimant(approved, ClaimSource::ApprovedCsr));
    if claimants.is_empty() {
        claimants.extend(to_claimant(
            find_newest_valid_csr(reader, context, names),
            ClaimSource::NewestValidCsr,
        ));
    }
    claimants
}

/// The newest valid CSR that the operator named, among those for one of `names`.
fn find_newest_named_csr<'a>(
    reader: &TrackingReader<'a>,
    context: &ClientContext,
    names: &[Name],
) -> Option<&'a Csr> {
    let is_eligible =
        |node: &Name| names.contains(node) && reader.find_hosts_by_name(node).len() <= 1;
    let csr_names = reader
        .get_recovery()
        .into_iter()
        .flat_map(|recovery| &recovery.csr_names);
    csr_names
        .filter_map(|name| reader.get_csr(name))
        .filter(|csr| csr.is_valid_for_requestor() && csr.node.as_ref().is_some_and(is_eligible))
        .filter(|csr| requestor::accepts_named_csr(reader, context, csr))
        .max_by_key(|csr| (csr.spec.created_at, &csr.node))
}

fn to_claimant(csr: Option<&Csr>, source: ClaimSource) -> Option<Claimant<'_>> {
    csr.and_then(|csr| {
        Some(Claimant {
            node: csr.node.as_ref()?,
            csr_name: &csr.name,
            source,
        })
    })
}

/// The claim of this installation in the host's own admission record, whether or not its name still
/// matches the host. Without one, a claim for one of `names` in another record: the host's ID
/// changes when its primary object does.
fn find_recorded_claim<'a>(
    reader: &TrackingReader<'a>,
    context: &ClientContext,
    names: &[Name],
) -> Option<Claimant<'a>> {
    let is_current = |claim: &&Claim| claim.csr_created >= context.window.get_start_time();
    let own = reader
        .get_admission_record(context.host)
        .and_then(AdmissionRecord::get_claim)
        .filter(is_current);
    let others = names
        .iter()
        .flat_map(|name| reader.find_recorded_claims(name))
        .filter(is_current);
    let claim = own.or_else(|| others.max_by_key(|claim| (claim.csr_created, &claim.node)))?;
    Some(Claimant {
        node: &claim.node,
        csr_name: &claim.csr,
        source: ClaimSource::AdmissionRecord,
    })
}

/// The newest valid CSR that could be approved. A name from inventory outranks a PTR name, because
/// a CSR for the former is decided without lookups and would not see the latter.
fn find_newest_valid_csr<'a>(
    reader: &TrackingReader<'a>,
    context: &ClientContext,
    names: &[Name],
) -> Option<&'a Csr> {
    let find_eligible_csr = |name: &Name| {
        let host_count = reader.find_hosts_by_name(name).len();
        if host_count > 1 || !forbidden_name::is_allowed_name(reader, name) {
            return None;
        }
        let allowed_times =
            (!context.has_joined()).then(|| join_window::get_allowed_times(reader, context, name));
        let csrs = allowed_times
            .into_iter()
            .chain(context.get_authorized_times(reader, name))
            .filter_map(|times| requestor::find_newest_valid_csr(reader, context, name, times))
            .chain(requestor::find_newest_waived_csr(reader, context, name));
        csrs.max_by_key(|(created_at, _)| *created_at)
            .map(|(created_at, csr)| (host_count, created_at, csr))
    };
    let eligible = names.iter().filter_map(find_eligible_csr);
    eligible
        .max_by_key(|(host_count, created_at, csr)| (*host_count, *created_at, &csr.node))
        .map(|(.., csr)| csr)
}
