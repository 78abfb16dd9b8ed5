//! Rule 2: the host has not joined.

use jiff::Timestamp;

use super::context::{ClientContext, NodeRef};
use crate::{
    decision::{DecisionBuilder, PassedCheck, Reason, RuleResult, Unhashed},
    model::{name::Name, node::Node},
    store::TrackingReader,
};

pub(super) struct NotJoined(());

pub(super) fn is_unjoined(reader: &TrackingReader, context: &ClientContext, name: &Name) -> bool {
    reader.get_node(name.as_str()).is_none() && !context.has_joined()
}

pub(super) fn check_not_joined<'a>(
    builder: &mut DecisionBuilder<'a>,
    context: &ClientContext<'a>,
    name: &Name,
    created_at: Timestamp,
) -> RuleResult<NotJoined> {
    let (reader, host) = (&builder.reader, context.host);
    if is_unjoined(reader, context, name) {
        builder.add_passed_check(PassedCheck::NotJoined(host));
        return Ok(NotJoined(()));
    }
    let mut reasons = Vec::new();
    if let Some(node) = reader.get_node(name.as_str()) {
        reasons.push(get_same_name_reason(reader, context, node, created_at));
    }
    for node in context
        .host_nodes
        .nodes
        .iter()
        .filter(|node| node.name != *name)
    {
        reasons.push(Reason::HostAlreadyJoined {
            host,
            node: &node.name,
            is_node_ref: false,
        });
    }
    if reasons.is_empty() {
        reasons.extend(context.node_ref.map(|node_ref| match node_ref {
            NodeRef::Own(node) => Reason::HostAlreadyJoined {
                host,
                node: &node.name,
                is_node_ref: true,
            },
            NodeRef::OfAnotherHost(node) | NodeRef::Deleted(node) => {
                Reason::DanglingNodeRef { host, node }
            }
        }));
    }
    if let Some((node, link)) = context.unknown_node {
        reasons.push(Reason::UnknownNode {
            host,
            node: &node.name,
            link,
        });
    }
    builder.hold_for_all(reasons)
}

/// The reason for a Node that has the requested name.
fn get_same_name_reason<'a>(
    reader: &TrackingReader,
    context: &ClientContext<'a>,
    node: &'a Node,
    created_at: Timestamp,
) -> Reason<'a> {
    let Some(since) = node.get_unreachable_since() else {
        return Reason::NodeExists(&node.name);
    };
    if created_at <= since {
        return Reason::NodeReportedAfterCsr {
            node: &node.name,
            reported_at: Unhashed(since),
        };
    }
    let is_recoverable = context.host.is_live()
        && context
            .get_recovery_start(reader, &node.name)
            .is_some_and(|start| start <= created_at);
    let (recoverable_host, expired_authorization) = if is_recoverable {
        (Some(context.host), context.authorization)
    } else {
        (None, None)
    };
    Reason::NodeUnreachable {
        node: &node.name,
        since: Unhashed(since),
        recoverable_host,
        expired_authorization: Unhashed(expired_authorization),
    }
}
