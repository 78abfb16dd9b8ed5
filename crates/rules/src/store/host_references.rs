//! Finds hosts by the requestor or the Node that their objects refer to, and CSRs by their requestor.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::TrackingReader;
use crate::{
    inventory::Host,
    model::{csr::Csr, index::IndexKey, name::Name},
};

impl<'a> TrackingReader<'a> {
    /// The hosts, of any status, that declare or derive `username`. A whole fleet may share one join token, so take
    /// only as many as are needed.
    pub fn list_requestor_hosts(&self, username: &str) -> impl Iterator<Item = &'a Host> {
        self.find_indexed_hosts(IndexKey::HostRequestor(username))
            .map(|(_, host)| host)
            .filter(move |host| host.list_requestors().any(|requestor| requestor.username == Ok(username)))
            .inspect(|host| self.record_related_host(host))
    }

    pub fn is_host_requestor(&self, username: &str) -> bool {
        self.list_requestor_hosts(username).next().is_some()
    }

    /// The hosts whose `nodeRef` is `node`. A node can influence that reference.
    pub fn list_node_ref_hosts(&self, node: &Name) -> impl Iterator<Item = &'a Host> {
        self.find_indexed_hosts(IndexKey::HostNodeRef(node.as_str()))
            .map(|(_, host)| host)
            .filter(|host| host.list_records().any(|record| record.node_ref.as_deref() == Some(node.as_str())))
            .inspect(|host| self.record_related_host(host))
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

    /// The newest valid client CSR for `node` within `times` from a bootstrap identity that is no host's own. It takes
    /// one search for each requestor, however many CSRs that one has.
    pub fn find_newest_shared_csr(
        &self,
        node: &Name,
        times: RangeInclusive<Timestamp>,
    ) -> Option<(Timestamp, &'a Csr)> {
        self.record_dependency(IndexKey::ClientCsrs(node.as_str()));
        let csrs = self.store.csrs.list_newest_by_bootstrap_identity(node, &times);
        csrs.filter(|(_, csr)| !self.is_host_requestor(&csr.spec.username))
            .max_by_key(|(created_at, csr)| (*created_at, &csr.name))
    }
}
