//! What one `approve --recover` run remembers in order to recover Nodes that match no host.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use super::{Store, TrackingReader};
use crate::model::{
    csr::{Csr, CsrType},
    index::IndexKey,
    name::Name,
    node::Node,
};

#[derive(Clone, Default)]
pub(super) struct NodeRecovery {
    /// Each Node's primary addresses as first read, because whoever gets its client certificate can
    /// rewrite them.
    first_addresses: HashMap<Name, Box<[IpAddr]>>,
    /// The names of the client CSRs that this program approved during this run.
    approved_names: HashSet<Name>,
}

impl Store {
    pub(super) fn record_first_addresses(&mut self, node: &Node) {
        if self.settings.recovery.is_some() {
            let first_addresses = &mut self.node_recovery.first_addresses;
            first_addresses
                .entry(node.name.clone())
                .or_insert_with(|| node.primary_addresses.clone());
        }
    }

    /// `csr` was pending until now.
    pub(super) fn record_client_approval(&mut self, csr: &Csr) {
        let is_authorized = self
            .settings
            .recovery
            .as_ref()
            .is_some_and(|recovery| recovery.covers_csr(&csr.name));
        if is_authorized && csr.is_approved_by_this_program() && csr.csr_type == CsrType::Client {
            self.node_recovery.approved_names.extend(csr.node.clone());
        }
    }
}

impl<'a> TrackingReader<'a> {
    /// The primary addresses of the Node `name` as this run first read them. Its kubelet wrote
    /// them.
    pub fn get_first_addresses(&self, name: &Name) -> &'a [IpAddr] {
        // A store that got its recovery authorization after it was loaded has only the present
        // addresses.
        let present = self
            .get_node(name.as_str())
            .map(|node| &node.primary_addresses);
        self.store
            .node_recovery
            .first_addresses
            .get(name)
            .or(present)
            .map_or(&[], |addresses| addresses)
    }

    pub fn is_approved_in_this_run(&self, name: &Name) -> bool {
        self.record_dependency(IndexKey::ClientCsrs(name.as_str()));
        self.store.node_recovery.approved_names.contains(name)
    }
}
