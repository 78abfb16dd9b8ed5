//! Keeps the Nodes and their indexes, and finds Nodes by name, first label or address.

use std::{net::IpAddr, ops::Bound, sync::OnceLock};

use jiff::Timestamp;

use super::{Store, TrackingReader};
use crate::{
    inventory::Host,
    model::{index::IndexKey, name::Name, node::Node},
};

impl Store {
    pub(super) fn set_lease_renew_time(&mut self, name: &Name, renewed_at: Option<Timestamp>) {
        match renewed_at {
            Some(time) => self.lease_renew_times.insert(name.clone(), time),
            None => self.lease_renew_times.remove(name),
        };
        if let Some(node) = self.nodes.get(name) {
            self.upsert_node(Node::clone(node));
        }
    }

    pub(super) fn upsert_node(&mut self, mut node: Node) {
        node.lease_renewed_at = self.lease_renew_times.get(&node.name).copied();
        match self.nodes.get_mut(&node.name) {
            Some(stored) if stored.is_equivalent_for_decisions(&node) => {
                // No verdict depends on it, but a hold's message and remedy say whether the Node
                // still reports.
                if stored.get_report_time() != node.get_report_time() {
                    self.changes
                        .insert(IndexKey::Node(node.name.as_str()).to_hash());
                }
                *stored = node.into();
            }
            _ => self.replace_node(&node.name.clone(), Some(node)),
        }
    }

    pub(super) fn replace_node(&mut self, name: &Name, node: Option<Node>) {
        self.changes.extend(
            [IndexKey::Node(name.as_str()), IndexKey::AnyHostOrNode].map(IndexKey::to_hash),
        );
        self.match_cache.clear();
        self.mark_name_dirty(name);
        for address in self
            .nodes
            .remove(name)
            .iter()
            .flat_map(|old| &old.addresses)
        {
            self.changes
                .insert(IndexKey::NodeAddress(*address).to_hash());
            self.nodes_by_address
                .remove(&(*address, Some(name.clone())));
        }
        self.changes.extend(
            name.get_first_label()
                .map(|label| IndexKey::NameLabel(label).to_hash()),
        );
        let Some(node) = node else {
            self.node_hosts.remove(name);
            return;
        };
        self.node_hosts.insert(name.clone(), OnceLock::new());
        self.record_first_addresses(&node);
        for address in &node.addresses {
            self.changes
                .insert(IndexKey::NodeAddress(*address).to_hash());
            self.nodes_by_address.insert((*address, Some(name.clone())));
        }
        self.nodes.insert(name.clone(), node.into());
    }
}

impl<'a> TrackingReader<'a> {
    /// The Node `name` as a host of its own.
    pub fn get_node_host(&self, name: &Name) -> Option<&'a Host> {
        self.get_node(name.as_str())?;
        Some(
            self.store
                .node_hosts
                .get(name)?
                .get_or_init(|| Host::from_node_name(name).into()),
        )
    }

    /// The Nodes whose names have the first label `label`, under any domain or none.
    pub fn list_nodes_by_label(&self, label: &str) -> impl Iterator<Item = &'a Node> {
        self.record_dependency(IndexKey::NameLabel(label));
        let (start, end) = Name::get_qualified_bounds(label);
        let qualified = self
            .store
            .nodes
            .range::<str, _>((Bound::Included(&*start), Bound::Excluded(&*end)));
        let qualified = qualified.filter_map(|(name, _)| self.get_node(name.as_str()));
        self.get_node(label).into_iter().chain(qualified)
    }

    /// The Nodes that report `address` as their own.
    pub fn list_nodes_by_address(
        &self,
        address: IpAddr,
    ) -> impl Iterator<Item = &'a Name> + use<'a> {
        self.record_dependency(IndexKey::NodeAddress(address));
        let entries = self.store.nodes_by_address.range((address, None)..);
        entries
            .take_while(move |(other, _)| *other == address)
            .flat_map(|(_, name)| name)
    }

    /// A Node other than `except` that reports `address` as its own.
    pub fn find_other_node_by_address(&self, address: IpAddr, except: &Name) -> Option<&'a Name> {
        self.list_nodes_by_address(address)
            .find(|name| *name != except)
    }
}
