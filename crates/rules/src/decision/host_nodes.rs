//! Finds the Nodes that are, or may be, one host's.

use std::{collections::BTreeSet, net::IpAddr};

use super::{NodeLink, Reason, lookup_evidence};
use crate::{
    inventory::Host,
    model::{name::Name, node::Node},
    store::TrackingReader,
};

/// The Nodes whose names match one host, even ambiguously.
pub(super) struct HostNodes<'a> {
    pub nodes: Vec<&'a Node>,
    /// The variants of the host's PTR names, where they can matter.
    pub ptr_names: BTreeSet<Name>,
    /// Why `nodes` may be incomplete: a lookup is pending or has failed.
    pub lookup_reason: Option<Reason<'a>>,
}

impl<'a> HostNodes<'a> {
    /// For a CSR that requests `name`. A Node or a claim under a PTR name is the host's too. Only
    /// an unmatched name can be one, so DNS is queried only while such a name exists.
    pub(super) fn find(reader: &TrackingReader<'a>, host: &'a Host, name: &Name) -> Self {
        let needs_ptr_names =
            reader.has_unmatched_names() || reader.find_hosts_by_name(name).is_empty();
        let (ptr_names, lookup_reason) = if needs_ptr_names {
            lookup_evidence::list_ptr_name_variants(reader, host)
        } else {
            Default::default()
        };
        Self {
            nodes: reader.find_matching_nodes(host, &ptr_names),
            ptr_names,
            lookup_reason,
        }
    }

    /// Whether `node` matches neither this host nor, by inventory, any other.
    pub(super) fn is_unmatched(&self, reader: &TrackingReader, node: &Node) -> bool {
        !self.ptr_names.contains(&node.name) && reader.find_hosts_by_name(&node.name).is_empty()
    }

    /// An unmatched Node that may be `host` under a name that inventory lacks. Objects that are
    /// merely newer than the Node, as after a restore, do not rule that out.
    fn may_be_host(&self, reader: &TrackingReader<'a>, host: &'a Host, node: &Node) -> bool {
        self.is_unmatched(reader, node) && !is_provisioned_after(reader, host, node)
    }

    /// The first unmatched Node that passes `filter` and may be `host`: its `nodeRef`, one that
    /// reports one of `addresses`, or one that has its bare hostname under an untrusted domain.
    pub(super) fn find_unknown_node(
        &self,
        reader: &TrackingReader<'a>,
        host: &'a Host,
        addresses: &BTreeSet<IpAddr>,
        filter: impl Fn(&Node) -> bool,
    ) -> Option<(&'a Node, NodeLink)> {
        let is_candidate = |node: &&Node| filter(node) && self.may_be_host(reader, host, node);
        let referenced = host.get_node_ref().and_then(|name| reader.get_node(name));
        if let Some(node) = referenced.filter(is_candidate) {
            return Some((node, NodeLink::NodeRef));
        }
        for &address in addresses {
            let mut nodes = reader
                .list_nodes_by_address(address)
                .filter_map(|name| reader.get_node(name.as_str()));
            if let Some(node) = nodes.find(is_candidate) {
                return Some((node, NodeLink::Address(address)));
            }
        }
        let bare_names = host
            .list_names()
            .map(|name| name.value)
            .filter(|name| name.get_domain().is_none());
        let node = bare_names
            .flat_map(|name| reader.list_nodes_by_label(name.as_str()))
            .find(is_candidate)?;
        Some((node, NodeLink::FirstLabel))
    }
}

/// Whether the BareMetalHost or the Agent of `host` shows an installation that began after `node`
/// was created.
pub(super) fn is_provisioned_after<'a>(
    reader: &TrackingReader<'a>,
    host: &'a Host,
    node: &Node,
) -> bool {
    match (
        host.get_provisioning_time(reader.get_policy().join_window.0),
        node.created_at,
    ) {
        (Some(provisioned_at), Some(created_at)) => provisioned_at > created_at,
        _ => false,
    }
}

/// A host's Nodes, by inventory or else by the PTR names looked up so far.
pub fn find_host_nodes<'a>(reader: &TrackingReader<'a>, host: &'a Host) -> Vec<&'a Node> {
    let nodes = reader.find_nodes_of_host(host);
    if !nodes.is_empty() || !reader.has_unmatched_names() {
        return nodes;
    }
    reader.find_matching_nodes(
        host,
        &lookup_evidence::list_ptr_name_variants(reader, host).0,
    )
}
