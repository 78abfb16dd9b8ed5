//! The EgressIPs, by object name and by address.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use compact_str::CompactString;

use super::{Store, TrackingReader};
use crate::model::{egress_ip::EgressIp, index::IndexKey, name::Name};

#[derive(Clone, Default)]
pub(super) struct EgressIps {
    pub(super) by_name: BTreeMap<CompactString, EgressIp>,
    /// The address, the Node that it is assigned to, and the object's name. Unassigned entries sort
    /// first.
    by_address: BTreeSet<(IpAddr, Option<Name>, CompactString)>,
}

/// An address that an EgressIP lists.
#[derive(Clone, Copy, Hash)]
pub struct EgressAssignment<'a> {
    pub object_name: &'a str,
    pub node: Option<&'a Name>,
}

impl Store {
    pub(super) fn replace_egress_ip(&mut self, name: &str, egress: Option<EgressIp>) {
        let EgressIps {
            by_name,
            by_address,
        } = &mut self.egress_ips;
        if by_name.get(name) == egress.as_ref() {
            return;
        }
        for (address, node) in by_name
            .remove(name)
            .into_iter()
            .flat_map(|previous| previous.assignments)
        {
            self.changes
                .insert(IndexKey::EgressAddress(address).to_hash());
            by_address.remove(&(address, node, name.into()));
        }
        let Some(egress) = egress else { return };
        for (address, node) in &egress.assignments {
            self.changes
                .insert(IndexKey::EgressAddress(*address).to_hash());
            by_address.insert((*address, node.clone(), name.into()));
        }
        by_name.insert(name.into(), egress);
    }
}

impl<'a> TrackingReader<'a> {
    /// An assignment of `address` to a Node other than `node`; else one to `node`; else an
    /// unassigned entry.
    pub fn find_egress_assignment(
        &self,
        address: IpAddr,
        node: &Name,
    ) -> Option<EgressAssignment<'a>> {
        self.record_dependency(IndexKey::EgressAddress(address));
        let entries = self
            .store
            .egress_ips
            .by_address
            .range((address, None, CompactString::default())..);
        entries
            .take_while(|(other, ..)| *other == address)
            .map(|(_, assigned, object_name)| EgressAssignment {
                object_name,
                node: assigned.as_ref(),
            })
            .max_by_key(|assignment| assignment.node.map(|assigned| assigned != node))
    }
}
