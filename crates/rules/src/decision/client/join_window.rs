//! Rule 3: the CSR is in time.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::{ClientContext, existing_node, requestor};
use crate::{
    decision::{DecisionBuilder, PassedCheck, Reason, Unhashed},
    model::name::Name,
    store::TrackingReader,
};

/// The creation times at which a CSR for `name` is in time. A kubelet retries with a new key every 15 minutes and can
/// use only the newest, so one valid CSR inside the window keeps it open for its name. `joinUntil` is final.
pub(super) fn get_allowed_times(
    reader: &TrackingReader,
    context: &ClientContext,
    name: &Name,
) -> RangeInclusive<Timestamp> {
    let (start, end) = (context.window.get_start_time(), context.window.get_end_time());
    let allows_retries = !context.host.is_policy_only()
        && requestor::find_newest_valid_csr(reader, context, name, start..=end).is_some();
    start..=if allows_retries { Timestamp::MAX } else { end }
}

pub(super) fn is_in_time(reader: &TrackingReader, context: &ClientContext, name: &Name, created_at: Timestamp) -> bool {
    context.window.contains(created_at) || get_allowed_times(reader, context, name).contains(&created_at)
}

pub(super) fn check_in_time<'a>(
    builder: &mut DecisionBuilder<'a>,
    context: &ClientContext<'a>,
    name: &Name,
    created_at: Timestamp,
) {
    let (reader, host) = (&builder.reader, context.host);
    let reason = match (context.window.start, context.window.end) {
        (_, Some(end)) if is_in_time(reader, context, name, created_at) => {
            return builder.add_passed_check(PassedCheck::InTime { end, is_retry: created_at > end.time });
        }
        (Some(start), _) if created_at < context.window.get_start_time() => {
            Reason::RequestTooEarly { host, start: Unhashed(start) }
        }
        (_, Some(end)) => {
            let is_recoverable = host.is_live() && existing_node::is_unjoined(reader, context, name);
            Reason::JoinWindowClosed { host, end: Unhashed(end), is_recoverable }
        }
        (_, None) if host.is_policy_only() => Reason::MissingJoinUntil(host),
        (_, None) => Reason::MissingCreationTime(host),
    };
    builder.add_reason(reason);
}
