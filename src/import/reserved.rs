//! Selects the imported addresses that no host may request.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use rules::{model::name::Name, policy::Policy};

use super::{
    host_list::{DnsRecord, HostList, ListedHost, list_unique},
    selection::HostFilter,
};

/// Whether `record` is the API's or the ingress's.
fn is_cluster_endpoint(record: &DnsRecord) -> bool {
    record.names.iter().any(|name| {
        matches!(name.get_first_label(), Some("api" | "api-int"))
            || name.as_str().split('.').any(|label| label == "apps")
    })
}

/// The declared VIPs, and the addresses of the DNS records that describe no host.
pub(super) fn list_vips(
    lists: &[HostList],
    base: &HostList,
    hosts: &[ListedHost],
    filter: &HostFilter,
) -> Vec<IpAddr> {
    let node_addresses = list_node_addresses(lists, base, hosts, filter);
    let addresses: HashSet<_> = hosts.iter().flat_map(|host| &host.addresses).collect();
    let labels: HashSet<_> = hosts
        .iter()
        .flat_map(|host| &host.names)
        .filter_map(Name::get_first_label)
        .collect();
    let describes_host = |record: &DnsRecord| {
        addresses.contains(&record.address)
            || record
                .names
                .iter()
                .filter_map(Name::get_first_label)
                .any(|label| labels.contains(label))
    };
    let (mut endpoints, mut other_records): (Vec<_>, Vec<_>) = lists
        .iter()
        .flat_map(|list| &list.dns_records)
        .partition(|record| is_cluster_endpoint(record));
    endpoints.retain(|record| !node_addresses.contains(&record.address));
    other_records.retain(|record| !describes_host(record));
    let declared = lists.iter().flat_map(|list| list.vips.clone());
    list_unique(
        declared.chain(
            endpoints
                .into_iter()
                .chain(other_records)
                .map(|record| record.address),
        ),
    )
}

/// The imported addresses that are known to be a node's.
///
/// A lab with no VIP points `api` at its control-plane node. A lab with a load balancer points it
/// at that VM, which a libvirt network lists like any other host. So a host counts as a node only
/// if it is the only host, is named on the command line, or has the address in the base policy.
fn list_node_addresses(
    lists: &[HostList],
    base: &HostList,
    hosts: &[ListedHost],
    filter: &HostFilter,
) -> HashSet<IpAddr> {
    let imported: HashSet<_> = lists
        .iter()
        .flat_map(|list| &list.hosts)
        .flat_map(|host| &host.addresses)
        .collect();
    let is_node =
        |host: &&ListedHost| hosts.len() == 1 && !host.names.is_empty() || filter.is_named(host);
    let addresses = hosts
        .iter()
        .filter(is_node)
        .chain(&base.hosts)
        .flat_map(|host| &host.addresses);
    addresses
        .filter(|address| imported.contains(address))
        .copied()
        .collect()
}

/// Warnings for the host addresses that could never be approved.
pub(super) fn list_address_conflicts(policy: &Policy) -> Vec<String> {
    let (mut owners, mut warnings) = (HashMap::new(), Vec::new());
    for host in &policy.hosts {
        let name = &host.name.0;
        for address in host.addresses.iter().map(|address| address.0) {
            if policy
                .reserved_addresses
                .iter()
                .any(|range| range.0.contains(&address))
            {
                warnings.push(format!(
                    "address {address} of host {name} is also in reservedAddresses, so requests \
                     for it are held. Remove the host if it is a load balancer, or the \
                     reservation if it is a node"
                ));
            } else if let Some(owner) = owners.insert(address, name) {
                warnings.push(format!(
                    "address {address} of host {name} is also an address of host {owner}; \
                     requests for it are held until one is removed"
                ));
            }
        }
    }
    warnings
}
