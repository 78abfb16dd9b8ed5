//! Merges the entries that describe one host, by name or by MAC address.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use rules::model::{address::Mac, name::Name};

use super::{HostList, ImportError, ListedHost, list_unique};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identifier<'a> {
    Name(&'a str),
    Mac(Mac),
}

/// `worker-0` and `worker-0.DOMAIN` are one name.
fn normalize_name<'a>(name: &'a Name, domains: &[Name]) -> &'a str {
    name.get_trusted_label(domains).unwrap_or(name.as_str())
}

fn list_identifiers<'a>(host: &'a ListedHost, domains: &'a [Name]) -> impl Iterator<Item = Identifier<'a>> {
    let names = host.names.iter().map(|name| Identifier::Name(normalize_name(name, domains)));
    names.chain(host.macs.iter().copied().map(Identifier::Mac))
}

/// Returns one host for each connected component of entries, in order of first appearance.
pub(super) fn merge_hosts(lists: &[HostList], domains: &[Name]) -> Result<Vec<ListedHost>, ImportError> {
    let entries: Vec<(usize, &ListedHost)> = (lists.iter().enumerate())
        .flat_map(|(list_index, list)| list.hosts.iter().map(move |host| (list_index, host)))
        .collect();
    let mut indexes_by_identifier: HashMap<Identifier, Vec<usize>> = HashMap::new();
    for (index, (_, host)) in entries.iter().enumerate() {
        list_identifiers(host, domains).for_each(|key| indexes_by_identifier.entry(key).or_default().push(index));
    }
    let (mut is_visited, mut hosts) = (vec![false; entries.len()], Vec::new());
    for first_index in 0..entries.len() {
        let (mut stack, mut component) = (vec![first_index], Vec::new());
        while let Some(index) = stack.pop() {
            if !std::mem::replace(&mut is_visited[index], true) {
                component.push(index);
                let identifiers = list_identifiers(entries[index].1, domains);
                stack.extend(identifiers.filter_map(|key| indexes_by_identifier.remove(&key)).flatten());
            }
        }
        component.sort_unstable();
        let component: Vec<_> = component.into_iter().map(|index| entries[index]).collect();
        check_component(&component, lists, domains)?;
        if !component.is_empty() {
            hosts.push(combine_entries(component.iter().map(|(_, host)| *host)));
        }
    }
    Ok(hosts)
}

/// Entries that one file names differently are different hosts, and so are any two entries of the base policy. Merging
/// them over a copied MAC address would give each the other's names and addresses.
fn check_component(
    component: &[(usize, &ListedHost)],
    lists: &[HostList],
    domains: &[Name],
) -> Result<(), ImportError> {
    let named: Vec<_> =
        component.iter().filter_map(|(index, host)| Some((*index, host.names.first()?, host.is_imported))).collect();
    for [(list_index, first, is_imported), (next_list_index, second, _)] in named.array_windows() {
        let is_same_host = *is_imported && normalize_name(first, domains) == normalize_name(second, domains);
        if list_index == next_list_index && !is_same_host {
            let file = lists[*list_index].file.clone();
            return Err(ImportError::ConflictingHosts { file, first: first.to_string(), second: second.to_string() });
        }
    }
    Ok(())
}

fn combine_entries<'a>(entries: impl Iterator<Item = &'a ListedHost> + Clone) -> ListedHost {
    ListedHost {
        names: list_unique(entries.clone().flat_map(|host| host.names.clone())),
        addresses: list_unique(entries.clone().flat_map(|host| host.addresses.clone())),
        macs: list_unique(entries.clone().flat_map(|host| host.macs.clone())),
        is_imported: entries.into_iter().any(|host| host.is_imported),
    }
}

/// Whether `name` is the API's or the ingress's.
pub(super) fn is_cluster_endpoint(name: &Name) -> bool {
    matches!(name.get_first_label(), Some("api" | "api-int")) || name.as_str().split('.').any(|label| label == "apps")
}

/// The declared VIPs, and the addresses of the DNS records that describe no host.
pub(super) fn list_vips(lists: &[HostList], hosts: &[ListedHost], unnamed_hosts: &[ListedHost]) -> Vec<IpAddr> {
    let addresses: HashSet<_> = hosts.iter().chain(unnamed_hosts).flat_map(|host| &host.addresses).collect();
    let labels: HashSet<_> = hosts.iter().flat_map(|host| &host.names).filter_map(Name::get_first_label).collect();
    let records = lists.iter().flat_map(|list| &list.dns_records).filter(|(names, address)| {
        !addresses.contains(address)
            && !names.iter().filter_map(Name::get_first_label).any(|label| labels.contains(label))
    });
    list_unique(lists.iter().flat_map(|list| list.vips.clone()).chain(records.map(|(_, address)| *address)))
}

/// Warnings for the host addresses that could never be approved.
pub(super) fn list_address_conflicts(hosts: &[ListedHost], vips: &[IpAddr]) -> Vec<String> {
    let mut owners: HashMap<IpAddr, String> = vips.iter().map(|vip| (*vip, "in reservedAddresses".into())).collect();
    let addresses = hosts.iter().flat_map(|host| host.addresses.iter().map(move |address| (host.describe(), address)));
    let find_conflict = |(host, address): (String, &IpAddr)| {
        let owner = owners.insert(*address, format!("an address of host {host}"))?;
        Some(format!("address {address} of host {host} is also {owner}; requests for it are held until one is removed"))
    };
    addresses.filter_map(find_conflict).collect()
}
