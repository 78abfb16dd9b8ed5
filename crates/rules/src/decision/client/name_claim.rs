//! Rule 4: one host, one name. Matching by first label must not let one host yield two identities.

use jiff::Timestamp;

use super::{ClientContext, join_window, recovery, requestor};
use crate::{
    decision::{ClaimSource, Claimant, DecisionBuilder, PassedCheck, Reason, Unhashed, host_match},
    model::{admission_record::Claim, csr::Csr, name::Name},
    store::{CsrCategory, TrackingReader},
};

pub(super) fn check_name_claim<'a>(builder: &mut DecisionBuilder<'a>, context: &ClientContext<'a>, name: &Name) {
    let host = context.host;
    if let Some(record) = builder.reader.get_admission_record(host)
        && let Err(error) = &record.claim
    {
        builder.add_reason(Reason::InvalidAdmissionRecord { host, record_name: &record.name, error });
    }
    let reader = &builder.reader;
    let has_csr_or_claim = |name: &Name| {
        reader.find_newest_csr(name, CsrCategory::ValidClient, Timestamp::MIN..=Timestamp::MAX).is_some()
            || requestor::find_newest_valid_csr(reader, context, name, Timestamp::MIN..=Timestamp::MAX).is_some()
            || reader.is_claimed(name)
    };
    let names = reader.list_matching_names(host, &context.ptr_names, has_csr_or_claim);
    let overriding_authorization =
        context.authorization.filter(|authorization| authorization.names_csr && context.nodes.is_empty());
    let mut claimants = Vec::new();
    if overriding_authorization.is_some() {
        claimants.extend(to_claimant(recovery::find_newest_named_csr(reader, context, &names), ClaimSource::NamedCsr));
    } else if !context.nodes.iter().any(|node| node.name == *name) {
        // The name of the host's Node outranks every claim. Any other name must agree with both kinds of claim, so
        // that a record cannot admit a CSR that an approved CSR excludes.
        claimants.extend(find_recorded_claim(reader, context, &names));
        claimants.extend(to_claimant(
            reader.find_latest_approved_csr(&names, context.window.get_start_time()),
            ClaimSource::ApprovedCsr,
        ));
        if claimants.is_empty() {
            claimants.extend(to_claimant(find_newest_valid_csr(reader, context, &names), ClaimSource::NewestValidCsr));
        }
    }
    if let Some(claimant) = claimants.into_iter().find(|claimant| claimant.node != name) {
        return builder.add_reason(Reason::HostAlreadyClaimed {
            host,
            claimant: Unhashed(claimant),
            has_node: !context.nodes.is_empty(),
        });
    }
    builder.recovery_source =
        builder.recovery_source.or(overriding_authorization.map(|authorization| authorization.source));
    builder.add_passed_check(PassedCheck::NotClaimed(host));
}

fn to_claimant(csr: Option<&Csr>, source: ClaimSource) -> Option<Claimant<'_>> {
    csr.and_then(|csr| Some(Claimant { node: csr.node.as_ref()?, csr_name: &csr.name, source }))
}

/// The claim of this installation in the host's own admission record, whether or not its name still matches the host.
/// Without one, a claim for one of `names` in another record: the host's ID changes when its primary object does.
fn find_recorded_claim<'a>(
    reader: &TrackingReader<'a>,
    context: &ClientContext,
    names: &[Name],
) -> Option<Claimant<'a>> {
    let is_current = |claim: &&Claim| claim.csr_created >= context.window.get_start_time();
    let own =
        reader.get_admission_record(context.host).and_then(|record| record.claim.as_ref().ok()).filter(is_current);
    let others = names.iter().flat_map(|name| reader.find_recorded_claims(name)).filter(is_current);
    let claim = own.or_else(|| others.max_by_key(|claim| (claim.csr_created, &claim.node)))?;
    Some(Claimant { node: &claim.node, csr_name: &claim.csr, source: ClaimSource::AdmissionRecord })
}

/// The newest valid CSR that could be approved. A name from inventory outranks a PTR name, because a CSR for the former
/// is decided without lookups and would not see the latter.
fn find_newest_valid_csr<'a>(reader: &TrackingReader<'a>, context: &ClientContext, names: &[Name]) -> Option<&'a Csr> {
    let find_eligible_csr = |name: &Name| {
        let host_count = reader.find_hosts_by_name(name).len();
        if host_count > 1 || host_match::check_forbidden_name(reader, name, None).is_some() {
            return None;
        }
        let allowed_times = (!context.has_joined()).then(|| join_window::get_allowed_times(reader, context, name));
        let csrs = allowed_times
            .into_iter()
            .chain(context.get_authorized_times(reader, name))
            .filter_map(|times| requestor::find_newest_valid_csr(reader, context, name, times))
            .chain(requestor::find_newest_waived_csr(reader, context, name));
        csrs.max_by_key(|(created_at, _)| *created_at).map(|(created_at, csr)| (host_count, created_at, csr))
    };
    let eligible = names.iter().filter_map(find_eligible_csr);
    eligible.max_by_key(|(host_count, created_at, csr)| (*host_count, *created_at, &csr.node)).map(|(.., csr)| csr)
}
