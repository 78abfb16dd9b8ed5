//! Proposes address ranges, for held serving CSRs and for those that hosts will send once they join.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use ipnet::IpNet;
use rules::{
    decision::{Code, Reason},
    inventory::Host,
    model::address::{AddressRange, Family},
    store::{Fix, Store, TrackingReader},
};

use super::{
    Cause,
    plan::{Addition, MAX_GENERALIZATIONS, MIN_AGREEING_HOSTS, Plan, Step, is_well_formed},
};
use crate::{
    proof::Proposal,
    warnings::{has_address_evidence, list_cluster_families},
};

/// The hosts that need addresses in one network.
#[derive(Default)]
struct NetworkGroup {
    /// Each held address, with the hosts that request it.
    requesters: BTreeMap<IpAddr, BTreeSet<String>>,
    predicted_hosts: Vec<String>,
    proposal: Proposal,
}

impl NetworkGroup {
    /// An address that several hosts request may be a VIP, and is evidence for no range.
    fn list_exclusive_addresses(&self) -> impl Iterator<Item = (IpAddr, &String)> {
        let exclusive = self.requesters.iter().filter(|(_, hosts)| hosts.len() == 1);
        exclusive.filter_map(|(address, hosts)| Some((*address, hosts.first()?)))
    }

    fn list_hosts(&self) -> BTreeSet<&String> {
        self.list_exclusive_addresses().map(|(_, host)| host).chain(&self.predicted_hosts).collect()
    }
}

fn list_machine_networks(store: &Store) -> impl Iterator<Item = IpNet> {
    store.list_platform_objects().flat_map(|platform| platform.machine_networks.iter().map(IpNet::trunc))
}

/// The machine network that contains `address`, else its /24 or /64.
fn get_network(store: &Store, address: IpAddr) -> IpNet {
    let configured = list_machine_networks(store).find(|network| network.contains(&address));
    configured.unwrap_or_else(|| IpNet::new_assert(address, if address.is_ipv4() { 24 } else { 64 }).trunc())
}

/// The one network in which hosts will get an address of `family`: from the configuration, else from the Nodes of
/// several hosts.
fn predict_network(store: &Store, family: Family) -> Option<IpNet> {
    let is_of_family = |address: &IpAddr| Family::from_address(*address) == family;
    let mut networks: BTreeSet<IpNet> = list_machine_networks(store).filter(|net| is_of_family(&net.addr())).collect();
    if networks.is_empty() {
        let (reader, mut hosts) = (TrackingReader::new(store), BTreeMap::<IpNet, BTreeSet<_>>::new());
        for node in store.get_nodes().values() {
            let host = reader.find_hosts_by_name(&node.name).get_only_host().map(Host::get_key);
            for address in node.addresses.iter().copied().filter(is_of_family) {
                hosts.entry(get_network(store, address)).or_default().extend(host);
            }
        }
        networks.extend(hosts.iter().filter(|(_, hosts)| hosts.len() >= MIN_AGREEING_HOSTS).map(|(net, _)| *net));
    }
    networks.pop_first().filter(|_| networks.is_empty())
}

/// For each family of the cluster, the live hosts without a Node that have no evidence for an address of it.
pub fn list_predicted_holds(store: &Store) -> Vec<(Family, Vec<String>)> {
    let list_hosts = |family| {
        let lacks_address = |host: &&Host| {
            let reader = TrackingReader::new(store);
            host.is_live() && !has_address_evidence(&reader, host, family) && reader.find_nodes_of_host(host).is_empty()
        };
        (family, store.get_inventory().list_hosts().filter(lacks_address).map(Host::to_string).collect::<Vec<_>>())
    };
    let policy = &store.settings.policy;
    // DNS may verify the address, and that is not known before it is requested.
    let families = list_cluster_families(store).into_iter().filter(|_| policy.approve_serving && !store.uses_dns());
    families.map(list_hosts).filter(|(_, hosts)| !hosts.is_empty()).collect()
}

pub fn describe_prediction(family: Family) -> String {
    let exception = if family == Family::V6 { ", unless it is EUI-64" } else { "" };
    format!(
        "The cluster uses {}, and inventory has no such address. A CSR for one is held{exception}.",
        family.as_str()
    )
}

impl Plan<'_> {
    pub fn propose_ranges(&self) -> Vec<Step> {
        let store: &Store = &self.simulation.store;
        let mut groups: BTreeMap<IpNet, NetworkGroup> = BTreeMap::new();
        for decision in self.list_holds(&[Code::AddressNotInInventory]).filter(is_well_formed) {
            for reason in decision.list_reasons() {
                let Reason::AddressNotInInventory { address, host, .. } = reason else { continue };
                let group = groups.entry(get_network(store, *address)).or_default();
                group.requesters.entry(*address).or_default().insert(host.to_string());
                group.proposal.targets.push((decision.csr.name.clone(), reason.get_code()));
            }
        }
        for (family, hosts) in list_predicted_holds(store) {
            if let Some(network) = predict_network(store, family) {
                groups.entry(network).or_default().predicted_hosts = hosts;
            }
        }
        let mut groups: Vec<_> =
            groups.into_iter().filter(|(_, group)| group.list_hosts().len() >= MIN_AGREEING_HOSTS).collect();
        groups.sort_by_cached_key(|(_, group)| Reverse(group.list_hosts().len()));
        let groups = groups.into_iter().take(MAX_GENERALIZATIONS);
        groups.filter_map(|(network, group)| self.build_range_step(network, group)).collect()
    }

    fn build_range_step(&self, network: IpNet, mut group: NetworkGroup) -> Option<Step> {
        let family = Family::from_address(network.addr());
        let addresses: Vec<_> = group.list_exclusive_addresses().collect();
        let range = match (addresses.first(), addresses.last()) {
            (Some((first, _)), Some((last, _))) if group.predicted_hosts.is_empty() => {
                AddressRange::Interval(*first, *last)
            }
            _ => AddressRange::Cidr(network),
        };
        let is_shared = |(address, hosts): (&IpAddr, &BTreeSet<String>)| hosts.len() > 1 && range.contains(address);
        if range.is_wider_than_site() || group.requesters.iter().any(is_shared) {
            return None;
        }
        let (title, evidence) = match addresses.first() {
            Some((address, host)) => (
                format!("Inventory lacks the hosts' addresses in {network}"),
                format!("Host {host} requests {address}, which no host has."),
            ),
            None => (format!("Serving CSRs will be held for addresses in {network}"), describe_prediction(family)),
        };
        let hosts: Vec<String> = group.list_hosts().into_iter().cloned().collect();
        let check = format!("Check that only your hosts get addresses in {range}");
        let comment = format!("{check}, and narrow it to the DHCP pool if you can: {} hosts need one.", hosts.len());
        let cause = Cause {
            code: Code::AddressNotInInventory.to_string(),
            title,
            hosts,
            evidence,
            fix: format!("{check}. If so, add it to the policy's addressRanges, or:"),
            commands: vec![self.format_approve_command(&format!(" --address-range {range}"))],
            proof: Some("A prediction, with no CSR to test yet. On a copy, it blocks none.".into()),
            ..Cause::default()
        };
        let fix = Fix::AddAddressRange(range);
        group.proposal.fixes.push(fix.clone());
        Some(Step { proposal: group.proposal, cause, addition: Some(Addition { fix, comment, is_enabled: true }) })
    }
}
