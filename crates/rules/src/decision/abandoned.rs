//! Client CSRs that no kubelet waits for any more. They are ignored: approving one would only
//! certify a key that has been discarded, or an impersonator's.

use jiff::{SignedDuration, Timestamp};

use super::{DecisionBuilder, IgnoreReason, RuleResult, validation};
use crate::{
    model::{admission_record::Claim, csr::Csr, name::Name, node::Node},
    store::TrackingReader,
};

/// How long a kubelet waits for a CSR before it discards the key (client-go's
/// `certificateWaitTimeout`).
const KUBELET_WAIT_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// A kubelet without `rotateCertificates` gives its CSR such a name, and keeps waiting for it.
const PERSISTENT_CSR_PREFIX: &str = "node-csr-";

/// Ignores a CSR from before the requested Node, or one of `host_nodes`, joined.
pub(super) fn check_not_leftover<'a>(
    builder: &mut DecisionBuilder<'a>,
    name: &Name,
    host_nodes: &[&'a Node],
) -> RuleResult<()> {
    let (reader, csr) = (&builder.reader, builder.csr);
    let nodes = reader
        .get_node(name.as_str())
        .into_iter()
        .chain(host_nodes.iter().copied());
    let Some((joined_at, node)) = nodes
        .filter_map(|node| Some((node.get_join_time()?, &node.name)))
        .max()
    else {
        return Ok(());
    };
    let is_older = csr
        .spec
        .created_at
        .is_some_and(|created_at| created_at < joined_at);
    if is_older && csr.is_well_formed_client() && validation::has_known_requestor(reader, csr) {
        return builder.ignore(IgnoreReason::Leftover { node, joined_at });
    }
    Ok(())
}

/// Ignores a valid CSR that its requestor has replaced. The caller has checked the requestor
/// against the host's.
pub(super) fn check_not_superseded(builder: &mut DecisionBuilder, name: &Name) -> RuleResult<()> {
    let (reader, csr) = (&builder.reader, builder.csr);
    let is_valid = csr.is_valid_for_requestor() && validation::has_known_requestor(reader, csr);
    let is_exempt = csr.name.starts_with(PERSISTENT_CSR_PREFIX) || reader.is_named_csr(&csr.name);
    if is_valid && !is_exempt && has_successor(reader, csr, name) {
        return builder.ignore(IgnoreReason::Superseded);
    }
    Ok(())
}

fn has_successor(reader: &TrackingReader, csr: &Csr, name: &Name) -> bool {
    let Some(abandoned_at) = csr
        .spec
        .created_at
        .and_then(|time| time.checked_add(KUBELET_WAIT_TIMEOUT).ok())
    else {
        return false;
    };
    // An approved CSR is deleted after an hour, and a pending one only after a day.
    let is_collected = |claim: &Claim| {
        reader
            .get_csr(&claim.csr)
            .is_none_or(|claimant| claimant.spec.created_at != Some(claim.csr_created))
    };
    reader
        .find_newest_csr_from(name, &csr.spec.username, abandoned_at..=Timestamp::MAX)
        .is_some()
        || reader
            .find_recorded_claims(name)
            .any(|claim| claim.csr_created >= abandoned_at && is_collected(claim))
}
