//! First client CSRs. They contain nothing but a name, so:
//!
//! 1. the name matches one live host;
//! 2. the host has not joined;
//! 3. the CSR is in time;
//! 4. one host gets one name;
//! 5. the requestor is the host's own, if it has one.
//!
//! A recovery authorization waives rule 2 and the end of the window, for a host whose Node is
//! unreachable or deleted.

mod context;
mod existing_node;
mod join_window;
mod name_claim;
mod requestor;

use jiff::Timestamp;

use self::context::ClientContext;
use super::{
    DecisionBuilder, PassedCheck, Reason, RecoveryAuthorization, RuleResult, abandoned,
    host_match::{MatchSource, MatchedHost},
};
use crate::{model::name::Name, store::TrackingReader};

#[expect(dead_code, reason = "the field exists to be required")]
pub(super) struct ClientEvidence(Admission);

#[expect(dead_code, reason = "the fields exist to be required")]
enum Admission {
    Host {
        live_host: LiveHost,
        occasion: Occasion,
        only_name: name_claim::OnlyName,
        requestor: requestor::AcceptedRequestor,
    },
    /// `recovered_node` has the rules that replace the five.
    RecoveredNode(name_claim::ValidRecord),
}

struct LiveHost;

/// Rules 2 and 3, or what waives them.
#[expect(dead_code, reason = "the fields exist to be required")]
enum Occasion {
    FirstJoin(existing_node::NotJoined, join_window::InTime),
    Recovery(RecoveryAuthorization),
}

pub(super) fn check_client_csr<'a>(
    builder: &mut DecisionBuilder<'a>,
    name: &'a Name,
    matched: Option<&MatchedHost<'a>>,
) -> RuleResult<ClientEvidence> {
    let admission = match matched {
        Some(matched) if matched.source == MatchSource::RecoveredNode => {
            abandoned::check_not_superseded(builder, name)?;
            Admission::RecoveredNode(name_claim::check_record(builder, matched.host)?)
        }
        Some(matched) => check_host_rules(
            builder,
            &ClientContext::new(builder, matched.host, name),
            name,
        )?,
        None => {
            abandoned::check_not_leftover(builder, name, &[])?;
            abandoned::check_not_superseded(builder, name)?;
            let node = builder.reader.get_node(name.as_str());
            let running_node = node.filter(|node| node.get_unreachable_since().is_none());
            return builder.hold_for_all(running_node.map(|node| Reason::NodeExists(&node.name)));
        }
    };
    Ok(ClientEvidence(admission))
}

fn check_host_rules<'a>(
    builder: &mut DecisionBuilder<'a>,
    context: &ClientContext<'a>,
    name: &'a Name,
) -> RuleResult<Admission> {
    let lookups = builder.hold_if_any(context.host_nodes.lookup_reason.clone());
    let Some(created_at) = builder.csr.spec.created_at else {
        // That is already a shape error.
        return builder.hold_for_all([]);
    };
    abandoned::check_not_leftover(builder, name, &context.host_nodes.nodes)?;
    let live_host = check_live_host(builder, context, name);
    let requestor = requestor::check_requestor(builder, context);
    if requestor.is_ok() {
        abandoned::check_not_superseded(builder, name)?;
    }
    let occasion = check_occasion(builder, context, name, created_at);
    let only_name = name_claim::check_name_claim(builder, context, name);
    lookups?;
    Ok(Admission::Host {
        live_host: live_host?,
        occasion: occasion?,
        only_name: only_name?,
        requestor: requestor?,
    })
}

fn check_live_host<'a>(
    builder: &mut DecisionBuilder<'a>,
    context: &ClientContext<'a>,
    name: &'a Name,
) -> RuleResult<LiveHost> {
    if !context.host.is_live() {
        return builder.hold(Reason::HostNotLive {
            name,
            host: context.host,
        });
    }
    builder.add_passed_check(PassedCheck::HostLive(context.host));
    Ok(LiveHost)
}

fn check_occasion<'a>(
    builder: &mut DecisionBuilder<'a>,
    context: &ClientContext<'a>,
    name: &Name,
    created_at: Timestamp,
) -> RuleResult<Occasion> {
    if let Some(authorization) =
        find_required_authorization(&builder.reader, context, name, created_at)
    {
        builder.recovery_source = Some(authorization.source);
        builder.add_passed_check(PassedCheck::Recovery(authorization.source));
        return Ok(Occasion::Recovery(authorization));
    }
    let not_joined = existing_node::check_not_joined(builder, context, name, created_at);
    let in_time = join_window::check_in_time(builder, context, name, created_at);
    Ok(Occasion::FirstJoin(not_joined?, in_time?))
}

/// The authorization that covers the CSR, unless rules 2 and 3 pass without it.
fn find_required_authorization<'a>(
    reader: &TrackingReader<'a>,
    context: &ClientContext<'a>,
    name: &Name,
    created_at: Timestamp,
) -> Option<RecoveryAuthorization> {
    let is_covered = context
        .get_authorized_times(reader, name)?
        .contains(&created_at);
    let is_first_join = existing_node::is_unjoined(reader, context, name)
        && join_window::is_in_time(reader, context, name, created_at);
    if is_covered && !is_first_join {
        context.authorization
    } else {
        None
    }
}
