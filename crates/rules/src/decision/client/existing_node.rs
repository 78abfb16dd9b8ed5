//! Rule 2: the host has not joined.

use jiff::Timestamp;

use super::ClientContext;
use crate::{
    decision::{DecisionBuilder, PassedCheck, Reason, Unhashed},
    model::{name::Name, node::Node},
    store::TrackingReader,
};

pub(super) fn is_unjoined(reader: &TrackingReader, context: &ClientContext, name: &Name) -> bool {
    reader.get_node(name.as_str()).is_none() && !context.has_joined()
}

pub(super) fn check_not_joined<'a>(
    builder: &mut DecisionBuilder<'a>,
    context: &ClientContext<'a>,
    name: &Name,
    created_at: Timestamp,
) {
    let (reader, host) = (&builder.reader, context.host);
    if is_unjoined(reader, context, name) {
        return builder.add_passed_check(PassedCheck::NotJoined(host));
    }
    let same_name_reason =
        reader.get_node(name.as_str()).map(|node| get_same_name_reason(reader, context, node, created_at));
    let other_nodes = context.nodes.iter().filter(|node| node.name != *name);
    let mut reasons: Vec<_> = same_name_reason
        .into_iter()
        .chain(other_nodes.map(|node| Reason::HostAlreadyJoined { host, node: &node.name, is_node_ref: false }))
        .collect();
    match context.node_ref {
        _ if !reasons.is_empty() => {}
        Some((_, Some(node))) => reasons.push(Reason::HostAlreadyJoined { host, node: &node.name, is_node_ref: true }),
        Some((node, None)) => reasons.push(Reason::DanglingNodeRef { host, node }),
        None => {}
    }
    builder.add_reasons(reasons);
}

/// The reason for a Node that has the requested name.
fn get_same_name_reason<'a>(
    reader: &TrackingReader,
    context: &ClientContext<'a>,
    node: &'a Node,
    created_at: Timestamp,
) -> Reason<'a> {
    let Some(since) = node.get_unreachable_since() else { return Reason::NodeExists(&node.name) };
    if created_at <= since {
        return Reason::NodeReportedAfterCsr { node: &node.name, reported_at: Unhashed(since) };
    }
    let is_recoverable = context.host.is_live()
        && context.get_recovery_start(reader, &node.name).is_some_and(|start| start <= created_at);
    Reason::NodeUnreachable {
        node: &node.name,
        since: Unhashed(since),
        recoverable_host: is_recoverable.then_some(context.host),
        expired_authorization: Unhashed(context.authorization.filter(|_| is_recoverable)),
    }
}
