//! Finds what would hold a host's CSRs before it creates them.

use std::collections::BTreeSet;

use rules::{
    inventory::{Host, RecordCondition, dedup_evidence},
    model::address::Family,
    store::{HostSet, Store, TrackingReader},
    text,
};

use crate::{
    evidence_text::{format_other_hosts, list_host_errors},
    host_status::{HostProgress, Stage},
};

pub struct HostWarnings<'a> {
    store: &'a Store,
    families: BTreeSet<Family>,
}

impl<'a> HostWarnings<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, families: list_cluster_families(store) }
    }

    /// Sentences, safe to print.
    pub fn list_warnings(&self, progress: &HostProgress<'a>) -> Vec<String> {
        let (reader, host) = (TrackingReader::new(self.store), progress.host);
        let mut warnings = list_ignored_values(host);
        if reader.is_active(host) {
            warnings.extend(list_conflicts(&reader, host));
            warnings.extend(self.families.iter().filter_map(|family| check_family(&reader, host, *family)));
        }
        if !matches!(progress.stage, Stage::Waiting | Stage::NotProvisioned) {
            warnings.extend(list_host_errors(host));
            warnings.extend(host.status.get_cause().map(|cause| format!("The host is not live: {cause}.")));
        }
        warnings.extend(progress.held_client_csr.clone());
        warnings.iter().map(|warning| text::escape_text(warning)).collect()
    }
}

/// The names and addresses of `host` that another host has too, or that are reserved.
fn list_conflicts(reader: &TrackingReader, host: &Host) -> Vec<String> {
    let format_others = |hosts: HostSet| {
        (hosts.count_others(host) > 0).then(|| format_other_hosts(&hosts, Some(host), Host::to_string))
    };
    let names = dedup_evidence(host.list_names()).filter_map(|name| {
        if let Some(reservation) = reader.get_name_reservation(name.value) {
            return Some(format!("Its name {name} is {reservation}."));
        }
        Some(format!("Its name {name} also belongs to {}.", format_others(reader.find_hosts_by_name(name.value))?))
    });
    let addresses = dedup_evidence(host.list_addresses()).filter_map(|address| {
        Some(format!(
            "Its address {address} also belongs to {}.",
            format_others(reader.find_address_owners(*address.value))?
        ))
    });
    names.chain(addresses).collect()
}

fn list_ignored_values(host: &Host) -> Vec<String> {
    let list_conditions =
        || host.list_records().flat_map(|record| record.conditions.iter().map(move |condition| (record, condition)));
    let placeholder =
        list_conditions().filter(|_| host.list_names().next().is_none()).find_map(|(record, condition)| {
            let RecordCondition::PlaceholderName(name) = condition else { return None };
            let fallback = host
                .list_object_names()
                .next()
                .map_or("no name".into(), |name| format!("its object name {}", name.value));
            Some(format!("{} has only the placeholder hostname {name}, so only {fallback} matches it.", record.key))
        });
    let dropped = list_conditions().filter_map(|(record, condition)| match condition {
        RecordCondition::Dropped(error) => Some(format!("{} has a value that is ignored: {error}.", record.key)),
        _ => None,
    });
    placeholder.into_iter().chain(dropped).collect()
}

/// The address families that this cluster's nodes request.
pub fn list_cluster_families(store: &Store) -> BTreeSet<Family> {
    let configured = store.list_platform_objects().flat_map(|platform| {
        platform.vips.iter().map(|(vip, _)| *vip).chain(platform.machine_networks.iter().map(ipnet::IpNet::addr))
    });
    let reported = store.get_nodes().values().flat_map(|node| node.addresses.iter().copied());
    configured.chain(reported).map(Family::from_address).collect()
}

/// Whether `host` has an address of `family`, or the policy has a range of it.
pub fn has_address_evidence(reader: &TrackingReader, host: &Host, family: Family) -> bool {
    let ranges = reader.get_policy().address_ranges.iter().map(|range| range.0.get_family());
    let own = host
        .list_addresses()
        .map(|candidate| *candidate.value)
        .filter(|address| reader.get_address_reservation(*address).is_none());
    own.map(Family::from_address).chain(ranges).any(|candidate| candidate == family)
}

fn check_family(reader: &TrackingReader, host: &Host, family: Family) -> Option<String> {
    if has_address_evidence(reader, host, family) {
        return None;
    }
    let sources = [(family == Family::V6 && host.list_macs().next().is_some(), "EUI-64"), (reader.uses_dns(), "DNS")];
    let sources: Vec<&str> = sources.into_iter().filter_map(|(possible, source)| possible.then_some(source)).collect();
    let unless =
        if sources.is_empty() { String::new() } else { format!(" unless {} verifies it", sources.join(" or ")) };
    Some(format!(
        "This cluster uses {} and the host has no such address. A CSR for one is held{unless}.",
        family.as_str()
    ))
}
