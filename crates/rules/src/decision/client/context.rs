//! The inputs that rules 2 to 5 share.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};

use crate::{
    decision::{
        DecisionBuilder, NodeLink, RecoveryAuthorization, authorization, host_nodes::HostNodes,
    },
    inventory::{Host, JoinWindow, Requestor},
    model::{name::Name, node::Node},
    store::TrackingReader,
};

pub(super) struct ClientContext<'a> {
    pub host: &'a Host,
    pub window: JoinWindow<'a>,
    pub requestor: Option<Requestor<'a>>,
    pub host_nodes: HostNodes<'a>,
    pub node_ref: Option<NodeRef<'a>>,
    /// A Node that matches no host, and may be this one under a name that inventory lacks.
    pub unknown_node: Option<(&'a Node, NodeLink)>,
    pub authorization: Option<RecoveryAuthorization>,
}

/// A `nodeRef` of this installation. A node can influence that reference.
#[derive(Clone, Copy)]
pub(super) enum NodeRef<'a> {
    /// The Node exists, and may be this host's.
    Own(&'a Node),
    OfAnotherHost(&'a str),
    Deleted(&'a str),
}

impl<'a> ClientContext<'a> {
    pub(super) fn new(builder: &DecisionBuilder<'a>, host: &'a Host, name: &Name) -> Self {
        let reader = &builder.reader;
        let window = reader.get_join_window(host);
        let host_nodes = HostNodes::find(reader, host, name);
        Self {
            host,
            window,
            requestor: host.get_requestor(),
            node_ref: find_node_ref(reader, host, &host_nodes, window),
            unknown_node: host_nodes.find_unknown_node(
                reader,
                host,
                &reader.list_host_addresses(host),
                |_| true,
            ),
            authorization: authorization::find_authorization(
                reader,
                host,
                builder.csr,
                host_nodes.nodes.len(),
            ),
            host_nodes,
        }
    }

    pub(super) fn has_node(&self) -> bool {
        !self.host_nodes.nodes.is_empty()
    }

    pub(super) fn has_joined(&self) -> bool {
        self.has_node() || self.node_ref.is_some() || self.unknown_node.is_some()
    }

    /// The authorization, if the operator named the CSR.
    pub(super) fn get_named_authorization(&self) -> Option<RecoveryAuthorization> {
        self.authorization
            .filter(|authorization| authorization.names_csr)
    }

    /// The earliest creation time of a CSR for `name` that an authorization can cover. `None` if it
    /// can cover none.
    pub(super) fn get_recovery_start(
        &self,
        reader: &TrackingReader,
        name: &Name,
    ) -> Option<Timestamp> {
        if self.unknown_node.is_some() && self.get_named_authorization().is_none() {
            return None;
        }
        let Some(node) = reader.get_node(name.as_str()) else {
            let has_other_node = self.has_node() || matches!(self.node_ref, Some(NodeRef::Own(_)));
            return (!has_other_node).then(|| self.window.get_start_time());
        };
        // Stale inventory can match a name to the wrong host, so another live host's `nodeRef`
        // causes a hold.
        if !self.host.has_node_ref(name) && reader.list_node_ref_hosts(name).any(Host::is_live) {
            return None;
        }
        let mut reported_at = node.get_unreachable_since()?;
        for other in &self.host_nodes.nodes {
            reported_at = reported_at.max(other.get_unreachable_since()?);
        }
        Some(
            reported_at
                .checked_add(SignedDuration::from_nanos(1))
                .ok()?
                .max(self.window.get_start_time()),
        )
    }

    /// The creation times of the CSRs for `name` that the authorization covers.
    pub(super) fn get_authorized_times(
        &self,
        reader: &TrackingReader,
        name: &Name,
    ) -> Option<RangeInclusive<Timestamp>> {
        let deadline = self.authorization?.deadline;
        Some(self.get_recovery_start(reader, name)?..=deadline)
    }
}

/// `None` also for a Node that is older than this installation, or that matches no host.
fn find_node_ref<'a>(
    reader: &TrackingReader<'a>,
    host: &'a Host,
    host_nodes: &HostNodes,
    window: JoinWindow,
) -> Option<NodeRef<'a>> {
    let node_name = host.get_node_ref()?;
    let Some(node) = reader.get_node(node_name) else {
        return Some(NodeRef::Deleted(node_name));
    };
    let is_older = node
        .created_at
        .is_some_and(|created_at| created_at < window.get_start_time());
    if is_older || host_nodes.is_unmatched(reader, node) {
        return None;
    }
    Some(
        match reader.find_hosts_by_name(&node.name).get_only_host() {
            Some(owner) if !owner.is_same(host) => NodeRef::OfAnotherHost(node_name),
            _ => NodeRef::Own(node),
        },
    )
}
