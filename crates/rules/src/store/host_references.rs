//! Finds hosts by the requestor or the Node that their objects refer to, and CSRs by their
//! requestor.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::TrackingReader;
use crate::{
    inventory::Host,
    model::{csr::Csr, index::IndexKey, name::Name},
};

impl<'a> TrackingReader<'a> {
    /// The hosts, of any status, that declare or derive `username`. A whole fleet may share one
    /// join token, so take only as many as are needed.
    pub fn list_requestor_hosts(&self, username: &str) -> impl Iterator<Item = &'a Host> {
        self.find_indexed_hosts(IndexKey::HostRequestor(username))
            .map(|(_, host)| host)
            .filter(move |host| {
                host.list_requestors()
                    .any(|requestor| requestor.username == Ok(username))
            })
            .inspect(|host| self.record_related_host(host))
    }

    pub fn is_host_requestor(&self, username: &str) -> bool {
        self.list_requestor_hosts(username).next().is_some()
    }

    /// The hosts whose `nodeRef` is `node`. A node can influence that reference.
    pub fn list_node_ref_hosts(&self, node: &Name) -> impl Iterator<Item = &'a Host> {
        self.find_indexed_hosts(IndexKey::HostNodeRef(node.as_str()))
            .map(|(_, host)| host)
            .filter(|host| host.has_node_ref(node))
            .inspect(|host| self.record_related_host(host))
    }

    /// The hosts, of any status, that have `node` as their `nodeRef`, or have a name with its first
    /// label. A host may be listed more than once.
    pub fn list_related_hosts(&self, node: &Name) -> impl Iterator<Item = &'a Host> {
        let index_key = node
            .get_first_label()
            .map_or(IndexKey::HostName(node.as_str()), IndexKey::HostLabel);
        let has_similar_name = move |host: &&Host| match node.get_first_label() {
            Some(label) => host.find_name_by_label(label).is_some(),
            None => host.find_name(node).is_some(),
        };
        let by_label = self
            .find_indexed_hosts(index_key)
            .map(|(_, host)| host)
            .filter(has_similar_name);
        self.list_node_ref_hosts(node)
            .chain(by_label.inspect(|host| self.record_related_host(host)))
    }

    /// The newest client CSR for `node` within `times` that is from `username` and otherwise valid.
    pub fn find_newest_csr_from(
        &self,
        node: &Name,
        username: &str,
        times: RangeInclusive<Timestamp>,
    ) -> Option<(Timestamp, &'a Csr)> {
        self.record_dependency(IndexKey::ClientCsrs(node.as_str()));
        self.store.csrs.find_newest_from(node, username, &times)
    }

    /// The newest valid client CSR for `node` within `times` from a bootstrap identity that is no
    /// host's own. It takes one search for each requestor, however many CSRs that one has.
    pub fn find_newest_shared_csr(
        &self,
        node: &Name,
        times: RangeInclusive<Timestamp>,
    ) -> Option<(Timestamp, &'a Csr)> {
        self.record_dependency(IndexKey::ClientCsrs(node.as_str()));
        let csrs = self
            .store
            .csrs
            .list_newest_by_bootstrap_identity(node, &times);
        csrs.filter(|(_, csr)| !self.is_host_requestor(&csr.spec.username))
            .max_by_key(|(created_at, csr)| (*created_at, &csr.name))
    }
}
