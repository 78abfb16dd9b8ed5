//! Adds each entry of the policy's `hosts` to the host that it names. Alone it would be a second
//! host for one machine.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{Defect, Host, HostStatus, InventoryRecord, Scope};

/// How an entry's `name` selects a host.
#[derive(PartialEq, Eq, Hash)]
enum Selector<'a> {
    ObjectName(&'a str),
    Hostname(&'a str),
    /// The first label of any name of the host.
    Label(&'a str),
    /// The first label of a name of the host that is bare or under a trusted domain.
    TrustedLabel(&'a str),
}

/// An entry that selects no host becomes a host of its own.
pub(super) fn merge_entries(
    hosts: &mut Vec<Host>,
    mut entries: Vec<Arc<InventoryRecord>>,
    scope: &Scope,
) {
    if entries.is_empty() {
        return;
    }
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    let host_indexes = index_hosts(hosts, scope);
    let (mut entries_by_host, mut standalone) = (BTreeMap::<usize, Vec<_>>::new(), Vec::new());
    for entry in &entries {
        let name = &entry.names[0].0;
        let selectors = [
            Some(Selector::ObjectName(name.as_str())),
            Some(Selector::Hostname(name.as_str())),
            name.get_trusted_label(&scope.domains).map(Selector::Label),
            name.get_first_label().map(Selector::TrustedLabel),
        ];
        match selectors
            .iter()
            .flatten()
            .find_map(|selector| host_indexes.get(selector))
        {
            Some(indexes) => {
                indexes.iter().for_each(|index| {
                    entries_by_host
                        .entry(*index)
                        .or_default()
                        .push(entry.clone());
                });
            }
            None => standalone.push(Host::new(vec![entry.clone()], HostStatus::Live)),
        }
    }
    for (index, entries) in entries_by_host {
        let host = &mut hosts[index];
        *host = Host::new(
            [host.records.clone(), entries].concat(),
            host.status.clone(),
        );
    }
    hosts.extend(standalone);
}

fn index_hosts<'a>(hosts: &'a [Host], scope: &Scope) -> HashMap<Selector<'a>, Vec<usize>> {
    let is_of_other_cluster = |host: &Host| {
        host.status
            .get_cause()
            .is_some_and(|cause| matches!(cause.defect, Defect::OtherCluster(_)))
    };
    let mut host_indexes: HashMap<Selector, Vec<usize>> = HashMap::new();
    for (index, host) in hosts
        .iter()
        .enumerate()
        .filter(|(_, host)| !is_of_other_cluster(host))
    {
        let objects = host
            .list_records()
            .filter(|record| record.get_kind().supports_annotations());
        let labels = host.list_all_names().flat_map(|name| {
            let trusted_label = name
                .value
                .get_trusted_label(&scope.domains)
                .map(Selector::TrustedLabel);
            name.value
                .get_first_label()
                .map(Selector::Label)
                .into_iter()
                .chain(trusted_label)
        });
        let selectors = objects
            .map(|record| Selector::ObjectName(&record.key.name))
            .chain(
                host.list_names()
                    .map(|name| Selector::Hostname(name.value.as_str())),
            )
            .chain(labels);
        for selector in selectors {
            let indexes = host_indexes.entry(selector).or_default();
            if indexes.last() != Some(&index) {
                indexes.push(index);
            }
        }
    }
    host_indexes
}
