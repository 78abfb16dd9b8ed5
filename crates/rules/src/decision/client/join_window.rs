//! Rule 3: the CSR is in time.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::{context::ClientContext, existing_node, requestor};
use crate::{
    decision::{DecisionBuilder, PassedCheck, Reason, RuleResult, Unhashed},
    model::name::Name,
    store::{CsrCategory, TrackingReader},
};

pub(super) struct InTime(());

/// The creation times at which a CSR for `name` is in time. A kubelet retries with a new key every
/// 15 minutes and can use only the newest, so one valid CSR inside the window starts a series of
/// retries for its name. `joinUntil` is final.
pub(super) fn get_allowed_times(
    reader: &TrackingReader,
    context: &ClientContext,
    name: &Name,
) -> RangeInclusive<Timestamp> {
    let (start, end) = (
        context.window.get_start_time(),
        context.window.get_end_time(),
    );
    let has_retry_series = !context.host.is_policy_only()
        && requestor::find_newest_valid_csr(reader, context, name, start..=end).is_some();
    if has_retry_series {
        start..=end.max(get_retry_deadline(reader, context, name))
    } else {
        start..=end
    }
}

/// A series of retries ends `joinWindow` after its admission. Otherwise a Node that was deleted
/// later would be admitted again with no authorization.
fn get_retry_deadline(reader: &TrackingReader, context: &ClientContext, name: &Name) -> Timestamp {
    let start = context.window.get_start_time();
    let approved = reader.find_newest_csr(name, CsrCategory::Claim, start..=Timestamp::MAX);
    if approved.is_some_and(|(_, csr)| !csr.is_first_client()) {
        // A renewal: the kubelet has its certificate.
        return Timestamp::MIN;
    }
    let claim_times = reader
        .find_recorded_claims(name)
        .map(|claim| claim.csr_created);
    let claimed_at = claim_times.filter(|time| *time >= start).max();
    // The earlier of the two, so that an admission record cannot extend the series.
    let admitted_at = approved
        .map(|(created_at, _)| created_at)
        .into_iter()
        .chain(claimed_at)
        .min();
    let deadline =
        admitted_at.and_then(|time| time.checked_add(reader.get_policy().join_window.0).ok());
    deadline.unwrap_or(Timestamp::MAX)
}

pub(super) fn is_in_time(
    reader: &TrackingReader,
    context: &ClientContext,
    name: &Name,
    created_at: Timestamp,
) -> bool {
    context.window.contains(created_at)
        || get_allowed_times(reader, context, name).contains(&created_at)
}

pub(super) fn check_in_time<'a>(
    builder: &mut DecisionBuilder<'a>,
    context: &ClientContext<'a>,
    name: &Name,
    created_at: Timestamp,
) -> RuleResult<InTime> {
    let (reader, host) = (&builder.reader, context.host);
    let reason = match (context.window.start, context.window.end) {
        (_, Some(end)) if is_in_time(reader, context, name, created_at) => {
            builder.add_passed_check(PassedCheck::InTime {
                end,
                is_retry: created_at > end.time,
            });
            return Ok(InTime(()));
        }
        (Some(start), _) if created_at < context.window.get_start_time() => {
            Reason::RequestTooEarly {
                host,
                start: Unhashed(start),
            }
        }
        (_, Some(end)) => {
            let is_recoverable =
                host.is_live() && existing_node::is_unjoined(reader, context, name);
            Reason::JoinWindowClosed {
                host,
                end: Unhashed(end),
                is_recoverable,
            }
        }
        (_, None) if host.is_policy_only() => Reason::MissingJoinUntil(host),
        (_, None) => Reason::MissingCreationTime(host),
    };
    builder.hold(reason)
}
