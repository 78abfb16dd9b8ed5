//! Rule 5: the requestor is the host's own, if it has one. The API server writes `spec.username`, so a credential that
//! only one host holds identifies that host.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};

use super::{ClientContext, RecoveryAuthorization};
use crate::{
    decision::{DecisionBuilder, PassedCheck, Reason},
    inventory::Requestor,
    model::{
        csr::{Csr, CsrType},
        name::Name,
    },
    store::TrackingReader,
};

/// A recovery authorization that accepts a bootstrap identity instead of the host's requestor.
struct Waiver {
    authorization: RecoveryAuthorization,
    /// The creation times of the CSRs that it covers.
    times: RangeInclusive<Timestamp>,
}

pub(super) fn is_from_own_requestor(context: &ClientContext, csr: &Csr) -> bool {
    context.requestor.is_some_and(|requestor| requestor.username == Ok(&csr.spec.username))
}

fn find_waiver(reader: &TrackingReader, context: &ClientContext, name: &Name) -> Option<Waiver> {
    let (requestor, authorization) = (context.requestor?, context.authorization?);
    let (mut start, end) = context.get_authorized_times(reader, name)?.into_inner();
    let is_waivable = if requestor.is_declared() {
        authorization.names_csr && requestor.username.is_ok()
    } else {
        // A missing KubeadmConfig either has a token, which is waived, or has none, which only the policy objects to.
        requestor.username.is_ok() || !reader.get_policy().require_host_credential
    };
    // A `nodeRef` to another host's Node shows nothing: that node can set it.
    let had_node = context.node_ref.is_some_and(|(node_name, _)| reader.get_node(node_name).is_none());
    if !requestor.is_declared() && context.nodes.is_empty() && !had_node {
        // Until then the join token still works.
        start = start.max(context.window.get_end_time().checked_add(SignedDuration::from_nanos(1)).ok()?);
    }
    is_waivable.then_some(Waiver { authorization, times: start..=end })
}

/// The waiver that covers `csr`, which is not from the host's requestor.
fn find_waiver_for_csr(reader: &TrackingReader, context: &ClientContext, csr: &Csr) -> Option<Waiver> {
    let created_at = csr.spec.created_at?;
    find_waiver(reader, context, csr.node.as_ref()?).filter(|waiver| waiver.times.contains(&created_at))
}

/// Whether the named CSR `csr` passes this rule and comes from a known requestor.
pub(super) fn accepts_named_csr(reader: &TrackingReader, context: &ClientContext, csr: &Csr) -> bool {
    is_from_own_requestor(context, csr)
        || csr.csr_type == CsrType::Client
            && !reader.is_host_requestor(&csr.spec.username)
            && (context.host.accepts_shared_credential(reader.get_policy())
                || find_waiver_for_csr(reader, context, csr).is_some())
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
    context.requestor.filter(|requestor| !requestor.is_declared())?;
    reader.find_newest_shared_csr(name, find_waiver(reader, context, name)?.times)
}

pub(super) fn check_requestor<'a>(builder: &mut DecisionBuilder<'a>, context: &ClientContext<'a>) {
    let (csr, host) = (builder.csr, context.host);
    if let Some(requestor) = context.requestor.filter(|_| is_from_own_requestor(context, csr)) {
        return builder.add_passed_check(PassedCheck::HostRequestor(requestor));
    }
    let owner = builder.reader.list_requestor_hosts(&csr.spec.username).next();
    let waiver = find_waiver_for_csr(&builder.reader, context, csr).filter(|_| owner.is_none());
    match (context.requestor, waiver) {
        (Some(_), Some(Waiver { authorization, .. })) => {
            builder.recovery_source = Some(authorization.source);
            builder.add_passed_check(PassedCheck::RequestorWaived(authorization.source));
        }
        (Some(expected @ Requestor { username: Err(_), .. }), None) => {
            builder.add_reason(Reason::HostRequestorUnknown { host, expected });
        }
        (Some(expected), None) => builder.add_reason(Reason::WrongRequestor { host, expected }),
        (None, _) if builder.reader.get_policy().require_host_credential => {
            builder.add_reason(Reason::HostCredentialRequired(host));
        }
        (None, _) => {}
    }
    builder.add_reasons(owner.filter(|owner| !owner.is_same(host)).map(Reason::RequestorOfAnotherHost));
}
