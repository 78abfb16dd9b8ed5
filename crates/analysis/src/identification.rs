//! Finds the host that an unmatched name probably belongs to. For people only: no decision
//! reads it.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use rules::{
    inventory::Host,
    model::{
        csr::{Csr, CsrType},
        name::Name,
        resource::{Key, Kind},
    },
    store::{Store, TrackingReader},
};

use crate::{root_cause::find_requestor_host, simulation::Simulation};

/// A kubelet has a few addresses. More than this are not compared with the inventory.
const MAX_COMPARED_ADDRESSES: usize = 8;

/// Why a name may belong to a host, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Indication {
    /// The host's own credential sent the CSR.
    Requestor,
    /// The host's object name ends with the name's first label.
    ObjectName,
    NodeRef,
    Address(IpAddr),
}

impl Indication {
    pub fn describe(self) -> String {
        match self {
            Self::Requestor => "it sent the CSR with its own credential".into(),
            Self::ObjectName => "its object name ends with that first label".into(),
            Self::NodeRef => "its Machine's status.nodeRef names that Node".into(),
            Self::Address(address) => format!("it has {address}"),
        }
    }
}

pub struct HostIdentifier<'a> {
    store: &'a Store,
    by_node_ref: HashMap<&'a str, Vec<&'a Host>>,
    /// By each suffix of the object name that follows a dash.
    by_suffix: HashMap<&'a str, Vec<&'a Host>>,
    /// The hosts that a Node or a pending CSR already matches.
    claimed_hosts: HashSet<&'a Key>,
}

impl<'a> HostIdentifier<'a> {
    pub fn new(simulation: &'a Simulation) -> Self {
        let store: &Store = &simulation.store;
        let (by_node_ref, by_suffix, claimed_hosts) = Default::default();
        let mut identifier = Self {
            store,
            by_node_ref,
            by_suffix,
            claimed_hosts,
        };
        for host in store
            .get_inventory()
            .list_hosts()
            .filter(|host| host.is_live())
        {
            if let Some(node_ref) = host
                .list_records()
                .find_map(|record| record.node_ref.as_deref())
            {
                identifier
                    .by_node_ref
                    .entry(node_ref)
                    .or_default()
                    .push(host);
            }
            if !TrackingReader::new(store)
                .find_nodes_of_host(host)
                .is_empty()
            {
                identifier.claimed_hosts.insert(host.get_key());
            }
            let name = &*host.get_key().name;
            for (index, _) in name.match_indices('-') {
                identifier
                    .by_suffix
                    .entry(&name[index + 1..])
                    .or_default()
                    .push(host);
            }
        }
        identifier
            .claimed_hosts
            .extend(simulation.collect_requested_hosts());
        identifier
    }

    /// Each host that something ties to `csr`. A host can occur more than once.
    pub fn list_indications(&self, csr: &Csr, name: &Name) -> Vec<(&'a Host, Indication)> {
        if let Some(host) = find_requestor_host(self.store, csr) {
            // No other host accepts that credential.
            return vec![(host, Indication::Requestor)];
        }
        let get_only = |hosts: Option<&Vec<&'a Host>>| {
            hosts.filter(|hosts| hosts.len() == 1).map(|hosts| hosts[0])
        };
        let by_suffix = get_only(
            name.get_first_label()
                .and_then(|label| self.by_suffix.get(label)),
        );
        let by_node_ref = get_only(self.by_node_ref.get(name.as_str()));
        let reader = TrackingReader::new(self.store);
        let addresses = if csr.csr_type == CsrType::Serving {
            &csr.parsed.addresses[..]
        } else {
            &[]
        };
        let by_address = addresses
            .iter()
            .take(MAX_COMPARED_ADDRESSES)
            .filter_map(|address| {
                Some((
                    reader.find_sole_owner(*address)?,
                    Indication::Address(*address),
                ))
            });
        let by_name = [
            by_suffix.zip(Some(Indication::ObjectName)),
            by_node_ref.zip(Some(Indication::NodeRef)),
        ];
        by_name.into_iter().flatten().chain(by_address).collect()
    }

    /// Whether declaring `name` on `host` would displace the machine that the host describes.
    pub fn is_host_in_use(&self, host: &'a Host, name: &Name) -> bool {
        let node_created_at = self
            .store
            .get_nodes()
            .get(name)
            .and_then(|node| node.created_at);
        let provisioned_at = host
            .get_record(Kind::BareMetalHost)
            .and_then(|record| record.started_at);
        let mut referrers = self.by_node_ref.get(name.as_str()).into_iter().flatten();
        let is_node_older = node_created_at.is_some() && node_created_at < provisioned_at;
        let is_node_of_another_host = referrers.any(|referrer| !referrer.is_same(host));
        self.claimed_hosts.contains(host.get_key()) || is_node_older || is_node_of_another_host
    }

    /// The host that every indication agrees on, with the strongest indication.
    pub fn identify_host(&self, csr: &Csr, name: &Name) -> Option<(&'a Host, Indication)> {
        let indications = self.list_indications(csr, name);
        let (host, indication) = *indications.first()?;
        let is_unanimous = indications.iter().all(|(other, _)| other.is_same(host));
        (is_unanimous && !self.is_host_in_use(host, name)).then_some((host, indication))
    }
}
