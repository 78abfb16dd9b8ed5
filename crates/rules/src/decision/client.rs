//! First client CSRs. They contain nothing but a name, so:
//!
//! 1. the name matches one live host;
//! 2. the host has not joined;
//! 3. the CSR is in time;
//! 4. one host gets one name;
//! 5. the requestor is the host's own, if it has one.
//!
//! A recovery authorization waives rule 2 and the end of the window, for a host whose Node is unreachable or deleted.

mod existing_node;
mod join_window;
mod name_claim;
mod recovery;
mod requestor;

use std::{collections::BTreeSet, ops::RangeInclusive};

use jiff::{SignedDuration, Timestamp};

pub use self::recovery::{RECOVER_FLAG, RecoveryAuthorization};
use super::{DecisionBuilder, IgnoreReason, PassedCheck, Reason, host_match::MatchedHost, lookup_evidence};
use crate::{
    inventory::{Host, JoinWindow, Requestor},
    model::{csr::CsrType, name::Name, node::Node},
    store::TrackingReader,
};

/// The inputs that rules 2 to 5 share.
struct ClientContext<'a> {
    host: &'a Host,
    window: JoinWindow<'a>,
    requestor: Option<Requestor<'a>>,
    /// The variants of the host's PTR names, where they can matter.
    ptr_names: BTreeSet<Name>,
    /// The Nodes whose names match the host.
    nodes: Vec<&'a Node>,
    /// The `nodeRef`, unless it names a Node older than this installation, and that Node if it exists and is not
    /// another host's: a node can influence the reference.
    node_ref: Option<(&'a str, Option<&'a Node>)>,
    authorization: Option<RecoveryAuthorization>,
}

impl<'a> ClientContext<'a> {
    fn new(builder: &mut DecisionBuilder<'a>, matched: &MatchedHost<'a>) -> Self {
        let host = matched.host;
        // A Node or a claim under a PTR name counts against the host too. Only an unmatched name can be one.
        let (ptr_names, lookup_reason) = if matched.is_by_dns || builder.reader.has_unmatched_names() {
            lookup_evidence::list_ptr_name_variants(&builder.reader, host)
        } else {
            Default::default()
        };
        builder.add_reasons(lookup_reason);
        let reader = &builder.reader;
        let window = reader.get_join_window(host);
        let is_older = |node: &Node| node.created_at.is_some_and(|created_at| created_at < window.get_start_time());
        let may_be_own = |node: &&Node| {
            reader.find_hosts_by_name(&node.name).get_only_host().is_none_or(|owner| owner.is_same(host))
        };
        let node_ref =
            host.list_records().find_map(|record| record.node_ref.as_deref()).map(|name| (name, reader.get_node(name)));
        let nodes = reader.find_matching_nodes(host, &ptr_names);
        let authorization = recovery::find_authorization(reader, host, builder.csr, nodes.len());
        Self {
            host,
            window,
            requestor: host.get_requestor(),
            nodes,
            ptr_names,
            node_ref: node_ref
                .filter(|(_, node)| !node.is_some_and(is_older))
                .map(|(name, node)| (name, node.filter(may_be_own))),
            authorization,
        }
    }

    fn has_joined(&self) -> bool {
        !self.nodes.is_empty() || self.node_ref.is_some()
    }

    /// The earliest creation time of a CSR for `name` that an authorization can cover. `None` if it can cover none.
    fn get_recovery_start(&self, reader: &TrackingReader, name: &Name) -> Option<Timestamp> {
        let Some(node) = reader.get_node(name.as_str()) else {
            let has_no_node = self.nodes.is_empty() && !matches!(self.node_ref, Some((_, Some(_))));
            return has_no_node.then(|| self.window.get_start_time());
        };
        // Stale inventory can match a name to the wrong host, so another live host's `nodeRef` counts against it.
        let is_own_node_ref = self.host.list_records().any(|record| record.node_ref.as_deref() == Some(name.as_str()));
        if !is_own_node_ref && reader.list_node_ref_hosts(name).any(Host::is_live) {
            return None;
        }
        let mut reported_at = node.get_unreachable_since()?;
        for other in &self.nodes {
            reported_at = reported_at.max(other.get_unreachable_since()?);
        }
        Some(reported_at.checked_add(SignedDuration::from_nanos(1)).ok()?.max(self.window.get_start_time()))
    }

    /// The creation times of the CSRs for `name` that the authorization covers.
    fn get_authorized_times(&self, reader: &TrackingReader, name: &Name) -> Option<RangeInclusive<Timestamp>> {
        Some(self.get_recovery_start(reader, name)?..=self.authorization?.deadline)
    }
}

pub(super) fn check_client_csr<'a>(
    builder: &mut DecisionBuilder<'a>,
    name: &'a Name,
    matched: Option<&MatchedHost<'a>>,
) {
    let context = matched.map(|matched| ClientContext::new(builder, matched));
    // A missing creation time is already a reason.
    let Some(created_at) = builder.csr.spec.created_at else { return };
    let same_name_node = builder.reader.get_node(name.as_str());
    let nodes = same_name_node.into_iter().chain(context.iter().flat_map(|context| context.nodes.iter().copied()));
    if let Some((joined_at, node)) = nodes.filter_map(|node| Some((node.get_join_time()?, &node.name))).max()
        && created_at < joined_at
        && builder.csr.is_well_formed_client()
        && (builder.csr.csr_type == CsrType::Client || builder.reader.is_host_requestor(&builder.csr.spec.username))
    {
        builder.ignore_reason = Some(IgnoreReason::Leftover { node, joined_at });
        return;
    }
    let Some(context) = context else {
        let running_node = same_name_node.filter(|node| node.get_unreachable_since().is_none());
        return builder.add_reasons(running_node.map(|node| Reason::NodeExists(&node.name)));
    };

    if context.host.is_live() {
        builder.add_passed_check(PassedCheck::HostLive(context.host));
    } else {
        builder.add_reason(Reason::HostNotLive { name, host: context.host });
    }
    requestor::check_requestor(builder, &context);
    let reader = &builder.reader;
    if let Some(authorization) = context.authorization
        && context.get_authorized_times(reader, name).is_some_and(|times| times.contains(&created_at))
        && !(existing_node::is_unjoined(reader, &context, name)
            && join_window::is_in_time(reader, &context, name, created_at))
    {
        builder.recovery_source = Some(authorization.source);
        builder.add_passed_check(PassedCheck::Recovery(authorization.source));
    } else {
        existing_node::check_not_joined(builder, &context, name, created_at);
        join_window::check_in_time(builder, &context, name, created_at);
    }
    name_claim::check_name_claim(builder, &context, name);
}
