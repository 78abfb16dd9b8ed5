//! Proposes address ranges, for held serving CSRs and for those that hosts will send once they
//! join.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;
use rules::{
    decision::{Code, Reason},
    inventory::Host,
    model::address::{AddressRange, Family},
    store::{Fix, Store, TrackingReader},
    text,
};

use super::step::{MAX_GENERALIZATIONS, MIN_AGREEING_HOSTS, PlanState, Step};
use crate::{
    host_status::find_installing_record,
    root_cause::find_unreconciled_machine,
    safeguards::{
        describe_protected_address, get_gateway_address, get_network, is_outside_machine_networks,
        list_machine_networks,
    },
    simulation::Proposal,
    warnings::{has_address_evidence, list_cluster_families},
};

/// The first and the last address of a range.
type Bounds = (IpAddr, IpAddr);

/// The hosts that need addresses in one network.
#[derive(Default)]
struct NetworkGroup {
    /// Each held address, with the hosts that request it.
    requestors: BTreeMap<IpAddr, BTreeSet<String>>,
    /// The hosts that have no address of this family, if they are enough to justify a range.
    predicted_hosts: Vec<String>,
    proposal: Proposal,
}

pub(super) fn propose_ranges(state: &PlanState) -> Vec<Step> {
    let store = state.get_store();
    let mut groups: BTreeMap<IpNet, NetworkGroup> = BTreeMap::new();
    for decision in state.list_holds(&[Code::AddressNotInInventory]) {
        for reason in decision.list_reasons() {
            let Reason::AddressNotInInventory { address, host, .. } = reason else {
                continue;
            };
            let group = groups.entry(get_network(store, *address)).or_default();
            group
                .requestors
                .entry(*address)
                .or_default()
                .insert(host.to_string());
            group
                .proposal
                .targets
                .push((decision.csr.name.clone(), reason.get_code()));
        }
    }
    for (family, hosts) in list_predicted_holds(store) {
        if let Some(network) = find_only_machine_network(store, family)
            && hosts.len() >= MIN_AGREEING_HOSTS
        {
            groups.entry(network).or_default().predicted_hosts = hosts;
        }
    }
    let mut steps: Vec<Step> = groups
        .into_iter()
        .filter_map(|(network, group)| build_step(store, network, group))
        .collect();
    steps.sort_by_key(|step| Reverse(step.hosts.len()));
    steps.truncate(MAX_GENERALIZATIONS);
    steps
}

fn build_step(store: &Store, network: IpNet, group: NetworkGroup) -> Option<Step> {
    // An address that several hosts request may be a VIP.
    let (shared, exclusive): (BTreeMap<_, _>, BTreeMap<_, _>) = (group.requestors.into_iter())
        .partition(|(address, hosts)| {
            hosts.len() > 1 || describe_protected_address(store, *address).is_some()
        });
    let hosts: BTreeSet<&String> = exclusive
        .values()
        .flatten()
        .chain(&group.predicted_hosts)
        .collect();
    if hosts.len() < MIN_AGREEING_HOSTS {
        return None;
    }
    let is_prediction = !group.predicted_hosts.is_empty();
    let mut excluded = list_reserved_bounds(store, network);
    excluded.extend(shared.keys().map(|address| (*address, *address)));
    let mut pieces = subtract_ranges(network, excluded);
    if !is_prediction {
        let narrow_to_requests = |(start, end): Bounds| {
            let mut addresses = exclusive.range(start..=end).map(|(address, _)| *address);
            let lowest = addresses.next()?;
            Some((lowest, addresses.next_back().unwrap_or(lowest)))
        };
        pieces = pieces.into_iter().filter_map(narrow_to_requests).collect();
    }
    let ranges: Vec<AddressRange> = pieces.into_iter().map(build_range).collect();
    let is_reviewable = (1..=text::MAX_LIST_ITEMS).contains(&ranges.len());
    if !is_reviewable || ranges.iter().any(|range| range.is_wider_than_site()) {
        return None;
    }
    let (title, evidence) = match exclusive.first_key_value() {
        Some((address, hosts)) => (
            format!("Inventory lacks the hosts' addresses in {network}"),
            format!(
                "Host {} requests {address}, which no host has.",
                text::format_list(hosts)
            ),
        ),
        None => (
            format!("Serving CSRs will be held for addresses in {network}"),
            describe_prediction(Family::from_address(network.addr())),
        ),
    };
    let extent = if is_prediction {
        format!("{network}, other than its gateway and VIPs")
    } else {
        text::format_list(&ranges)
    };
    let is_foreign = is_outside_machine_networks(store, network.addr());
    let unverified_value = is_foreign.then(|| text::format_list(&ranges).replace(' ', ""));
    let warning = if is_foreign {
        " It is in no machine network."
    } else {
        ""
    };
    let proposal = Proposal {
        fixes: ranges.into_iter().map(Fix::AddAddressRange).collect(),
        ..group.proposal
    };
    Some(Step {
        hosts: hosts.into_iter().cloned().collect(),
        evidence: evidence + warning,
        unverified_value,
        check: format!("Check that only your hosts get addresses in {extent}."),
        is_prediction,
        ..Step::new(Code::AddressNotInInventory, title, proposal)
    })
}

fn build_range((start, end): Bounds) -> AddressRange {
    if start == end {
        AddressRange::Cidr(start.into())
    } else {
        AddressRange::Interval(start, end)
    }
}

/// What no range in `network` may include. Some of it lies in other networks.
fn list_reserved_bounds(store: &Store, network: IpNet) -> Vec<Bounds> {
    let mut addresses = vec![network.network()];
    if network.addr().is_ipv4() {
        addresses.push(network.broadcast());
    }
    addresses.extend(get_gateway_address(network));
    addresses.extend(store.settings.flags.server_address);
    addresses.extend(
        TrackingReader::new(store)
            .get_service_addresses()
            .unwrap_or_default(),
    );
    for platform in store.list_platform_objects() {
        addresses.extend(
            platform
                .vips
                .iter()
                .map(|(vip, _)| *vip)
                .chain(platform.endpoint_address),
        );
    }
    let reserved_ranges =
        store
            .settings
            .policy
            .reserved_addresses
            .iter()
            .map(|range| match range.0 {
                AddressRange::Cidr(reserved) => (reserved.network(), reserved.broadcast()),
                AddressRange::Interval(start, end) => (start, end),
            });
    addresses
        .into_iter()
        .map(|address| (address, address))
        .chain(reserved_ranges)
        .collect()
}

/// The maximal ranges of `network` that overlap none of `excluded`, in ascending order.
fn subtract_ranges(network: IpNet, mut excluded: Vec<Bounds>) -> Vec<Bounds> {
    let last = network.broadcast();
    excluded.retain(|(start, end)| *start <= last && *end >= network.network());
    excluded.sort_unstable();
    let mut pieces = Vec::new();
    let mut next = network.network();
    for (start, end) in excluded {
        if start > next {
            pieces.push((next, offset_address(start, -1)));
        }
        if end >= last {
            return pieces;
        }
        next = next.max(offset_address(end, 1));
    }
    pieces.push((next, last));
    pieces
}

fn offset_address(address: IpAddr, offset: i8) -> IpAddr {
    match address {
        IpAddr::V4(v4) => {
            Ipv4Addr::from_bits(v4.to_bits().saturating_add_signed(offset.into())).into()
        }
        IpAddr::V6(v6) => {
            Ipv6Addr::from_bits(v6.to_bits().saturating_add_signed(offset.into())).into()
        }
    }
}

fn find_only_machine_network(store: &Store, family: Family) -> Option<IpNet> {
    let is_of_family = |network: &IpNet| Family::from_address(network.addr()) == family;
    let networks: BTreeSet<IpNet> = list_machine_networks(store).filter(is_of_family).collect();
    if networks.len() == 1 {
        networks.first().copied()
    } else {
        None
    }
}

/// For each family of the cluster, the live hosts without a Node that have no evidence for an
/// address of it.
pub(crate) fn list_predicted_holds(store: &Store) -> Vec<(Family, Vec<String>)> {
    // DNS may verify the address, and that is not known before it is requested.
    if !store.settings.policy.approve_serving || store.uses_dns() {
        return Vec::new();
    }
    let list_hosts = |family| {
        let lacks_address = |host: &&Host| {
            let reader = TrackingReader::new(store);
            host.is_live()
                && !gets_addresses_later(store, host)
                && !has_address_evidence(&reader, host, family)
                && reader.find_nodes_of_host(host).is_empty()
        };
        (
            family,
            store
                .get_inventory()
                .list_hosts()
                .filter(lacks_address)
                .map(Host::to_string)
                .collect::<Vec<_>>(),
        )
    };
    list_cluster_families(store)
        .into_iter()
        .map(list_hosts)
        .filter(|(_, hosts)| !hosts.is_empty())
        .collect()
}

/// Whether a controller has yet to write the addresses of the host's Machine.
fn gets_addresses_later(store: &Store, host: &Host) -> bool {
    find_unreconciled_machine(store, host).is_some()
        || find_installing_record(host).is_some_and(|record| record.get_kind().is_machine())
}

pub(crate) fn describe_prediction(family: Family) -> String {
    let exception = if family == Family::V6 {
        ", unless it is EUI-64"
    } else {
        ""
    };
    format!(
        "The cluster uses {}, and inventory has no such address. A CSR for one is held{exception}.",
        family.as_str()
    )
}
