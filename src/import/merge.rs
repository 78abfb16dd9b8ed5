//! Merges the entries that describe one host, by name or by MAC address.

use std::collections::{BTreeSet, HashMap};

use rules::model::{address::Mac, name::Name};

use super::{
    error::ImportError,
    host_list::{HostList, ListedHost, normalize_name},
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identifier<'a> {
    Name(&'a str),
    Mac(Mac),
}

fn list_identifiers<'a>(
    host: &'a ListedHost,
    domains: &'a BTreeSet<Name>,
) -> impl Iterator<Item = Identifier<'a>> {
    let names = host
        .names
        .iter()
        .map(|name| Identifier::Name(normalize_name(name, domains)));
    names.chain(host.macs.iter().copied().map(Identifier::Mac))
}

/// Returns one host for each connected component of entries, in order of first appearance.
pub(super) fn merge_hosts(
    lists: &[&HostList],
    domains: &BTreeSet<Name>,
) -> Result<Vec<ListedHost>, ImportError> {
    let entries: Vec<(usize, &ListedHost)> = (lists.iter().enumerate())
        .flat_map(|(list_index, list)| list.hosts.iter().map(move |host| (list_index, host)))
        .collect();
    let mut indexes_by_identifier: HashMap<Identifier, Vec<usize>> = HashMap::new();
    for (index, (_, host)) in entries.iter().enumerate() {
        list_identifiers(host, domains)
            .for_each(|key| indexes_by_identifier.entry(key).or_default().push(index));
    }
    let (mut is_visited, mut hosts) = (vec![false; entries.len()], Vec::new());
    for first_index in 0..entries.len() {
        let (mut stack, mut component) = (vec![first_index], Vec::new());
        while let Some(index) = stack.pop() {
            if !std::mem::replace(&mut is_visited[index], true) {
                component.push(index);
                let identifiers = list_identifiers(entries[index].1, domains);
                stack.extend(
                    identifiers
                        .filter_map(|key| indexes_by_identifier.remove(&key))
                        .flatten(),
                );
            }
        }
        component.sort_unstable();
        let component: Vec<_> = component.into_iter().map(|index| entries[index]).collect();
        check_component(&component, lists, domains)?;
        if !component.is_empty() {
            let entries: Vec<_> = component.iter().map(|(_, host)| *host).collect();
            hosts.push(ListedHost::combine(&entries));
        }
    }
    Ok(hosts)
}

/// Entries that one file names differently are different hosts, and so are any two entries of the
/// base policy. Merging them over a copied MAC address would give each the other's names and
/// addresses.
fn check_component(
    component: &[(usize, &ListedHost)],
    lists: &[&HostList],
    domains: &BTreeSet<Name>,
) -> Result<(), ImportError> {
    let named: Vec<_> = component
        .iter()
        .filter_map(|(index, host)| Some((*index, host.names.first()?, host.is_imported)))
        .collect();
    for [
        (list_index, first, is_imported),
        (next_list_index, second, _),
    ] in named.array_windows()
    {
        let is_same_host =
            *is_imported && normalize_name(first, domains) == normalize_name(second, domains);
        if list_index == next_list_index && !is_same_host {
            let file = lists[*list_index].file.clone();
            return Err(ImportError::ConflictingHosts {
                file,
                first: first.to_string(),
                second: second.to_string(),
            });
        }
    }
    Ok(())
}
