//! OVN-Kubernetes' EgressIP: addresses that the network operator moves between Nodes.

use std::{collections::BTreeSet, net::IpAddr};

use compact_str::CompactString;

use super::name::Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EgressIp {
    pub name: CompactString,
    /// Every address in `spec.egressIPs` or `status.items`, with the Node that `status.items`
    /// assigns it to.
    pub assignments: BTreeSet<(IpAddr, Option<Name>)>,
}

impl EgressIp {
    /// For an invalid object, which still keeps its addresses out of `addressRanges` but assigns
    /// none.
    pub fn clear_nodes(&mut self) {
        self.assignments = self
            .assignments
            .iter()
            .map(|(address, _)| (*address, None))
            .collect();
    }
}
