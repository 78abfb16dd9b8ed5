//! Rule 5: the requestor is the host's own, if it has one. The API server writes `spec.username`,
//! so a credential that only one host holds identifies that host.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};

use super::context::{ClientContext, NodeRef};
use crate::{
    decision::{DecisionBuilder, PassedCheck, Reason, RecoveryAuthorization, RuleResult},
    inventory::Requestor,
    model::{
        csr::{Csr, CsrType},
        name::Name,
    },
    store::TrackingReader,
};

pub(super) struct AcceptedRequestor(());

/// A recovery authorization that accepts a bootstrap identity instead of the host's requestor.
struct Waiver {
    authorization: RecoveryAuthorization,
    /// The creation times of the CSRs that it covers.
    times: RangeInclusive<Timestamp>,
}

fn is_from_own_requestor(context: &ClientContext, csr: &Csr) -> bool {
    context
        .requestor
        .is_some_and(|requestor| requestor.username == Ok(&csr.spec.username))
}

fn find_waiver(reader: &TrackingReader, context: &ClientContext, name: &Name) -> Option<Waiver> {
    let (requestor, authorization) = (context.requestor?, context.authorization?);
    let (mut start, end) = context.get_authorized_times(reader, name)?.into_inner();
    let is_waivable = if requestor.is_declared() {
        authorization.names_csr && requestor.username.is_ok()
    } else {
        // A missing KubeadmConfig either has a token, which is waived, or has none, which only the
        // policy objects to.
        requestor.username.is_ok() || !reader.get_policy().require_host_credential
    };
    // A `nodeRef` to another host's Node shows nothing: that node can set it.
    let has_joined = context.has_node() || matches!(context.node_ref, Some(NodeRef::Deleted(_)));
    if !requestor.is_declared() && !has_joined {
        // Until then the join token still works.
        start = start.max(
            context
                .window
                .get_end_time()
                .checked_add(SignedDuration::from_nanos(1))
                .ok()?,
        );
    }
    is_waivable.then_some(Waiver {
        authorization,
        times: start..=end,
    })
}

/// The waiver that covers `csr`, which is not from the host's requestor.
fn find_waiver_for_csr(
    reader: &TrackingReader,
    context: &ClientContext,
    csr: &Csr,
) -> Option<Waiver> {
    let created_at = csr.spec.created_at?;
    find_waiver(reader, context, csr.node.as_ref()?)
        .filter(|waiver| waiver.times.contains(&created_at))
}

/// Whether the named CSR `csr` passes this rule and comes from a known requestor.
pub(super) fn accepts_named_csr(
    reader: &TrackingReader,
    context: &ClientContext,
    csr: &Csr,
) -> bool {
    if is_from_own_requestor(context, csr) {
        return true;
    }
    let is_shared_identity =
        csr.csr_type == CsrType::Client && !reader.is_host_requestor(&csr.spec.username);
    let is_accepted = context.host.accepts_shared_credential(reader.get_policy())
        || find_waiver_for_csr(reader, context, csr).is_some();
    is_shared_identity && is_accepted
}

/// The newest CSR for `name` within `times` that is valid for the host without a waiver.
pub(super) fn find_newest_valid_csr<'a>(
    reader: &TrackingReader<'a>,
    context: &ClientContext,
    name: &Name,
    times: RangeInclusive<Timestamp>,
) -> Option<(Timestamp, &'a Csr)> {
    match context.requestor {
        Some(requestor) => reader.find_newest_csr_from(name, requestor.username.ok()?, times),
        None if reader.get_policy().require_host_credential => None,
        None => reader.find_newest_shared_csr(name, times),
    }
}

/// The newest CSR for `name` that is valid because a derived requestor is waived.
pub(super) fn find_newest_waived_csr<'a>(
    reader: &TrackingReader<'a>,
    context: &ClientContext,
    name: &Name,
) -> Option<(Timestamp, &'a Csr)> {
    if context.requestor?.is_declared() {
        return None;
    }
    reader.find_newest_shared_csr(name, find_waiver(reader, context, name)?.times)
}

pub(super) fn check_requestor<'a>(
    builder: &mut DecisionBuilder<'a>,
    context: &ClientContext<'a>,
) -> RuleResult<AcceptedRequestor> {
    let (reader, csr, host) = (&builder.reader, builder.csr, context.host);
    if let Some(requestor) = context.requestor
        && is_from_own_requestor(context, csr)
    {
        builder.add_passed_check(PassedCheck::HostRequestor(requestor));
        return Ok(AcceptedRequestor(()));
    }
    let owner = reader.list_requestor_hosts(&csr.spec.username).next();
    if owner.is_none()
        && let Some(Waiver { authorization, .. }) = find_waiver_for_csr(reader, context, csr)
    {
        builder.recovery_source = Some(authorization.source);
        builder.add_passed_check(PassedCheck::RequestorWaived(authorization.source));
        return Ok(AcceptedRequestor(()));
    }
    let host_reason = match context.requestor {
        Some(
            expected @ Requestor {
                username: Err(_), ..
            },
        ) => Some(Reason::HostRequestorUnknown { host, expected }),
        Some(expected) => Some(Reason::WrongRequestor { host, expected }),
        None if reader.get_policy().require_host_credential => {
            Some(Reason::HostCredentialRequired(host))
        }
        None => None,
    };
    let owner_reason = owner
        .filter(|owner| !owner.is_same(host))
        .map(Reason::RequestorOfAnotherHost);
    builder.hold_if_any(host_reason.into_iter().chain(owner_reason))?;
    Ok(AcceptedRequestor(()))
}
