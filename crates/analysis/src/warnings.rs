//! Finds what would hold a host's CSRs before it creates them.

use std::collections::BTreeSet;

use rules::{
    decision::find_revocation,
    inventory::{Host, InventoryRecord, RecordCondition, dedup_evidence},
    model::address::Family,
    store::{HostSet, Reservation, Store, TrackingReader},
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
        Self {
            store,
            families: list_cluster_families(store),
        }
    }

    /// Sentences, safe to print.
    pub fn list_warnings(&self, progress: &HostProgress<'a>) -> Vec<String> {
        let (reader, host) = (TrackingReader::new(self.store), progress.host);
        let mut warnings = list_ignored_values(host);
        if reader.is_active(host) {
            warnings.extend(list_conflicts(&reader, host));
            warnings.extend(
                self.families
                    .iter()
                    .filter_map(|family| check_family(&reader, host, *family)),
            );
        }
        if !matches!(progress.stage, Stage::Waiting | Stage::NotProvisioned) {
            warnings.extend(list_host_errors(host));
            warnings.extend(
                host.status
                    .get_cause()
                    .map(|cause| format!("The host is not live: {cause}.")),
            );
        }
        warnings.extend(describe_revocation(&reader, host));
        warnings.extend(progress.held_client_csr.clone());
        warnings
            .iter()
            .map(|warning| text::escape_text(warning))
            .collect()
    }
}

/// A sentence, if the host's credential is revoked and has not been replaced.
pub(crate) fn describe_revocation(reader: &TrackingReader, host: &Host) -> Option<String> {
    let revocation =
        find_revocation(reader, host).filter(|revocation| revocation.until.is_none())?;
    Some(format!(
        "Its credential {} was revoked at {}, so all of its CSRs are held.",
        text::quote_text(&revocation.requestor),
        revocation.time
    ))
}

/// The names and addresses of `host` that another host has too, or that are reserved.
fn list_conflicts(reader: &TrackingReader, host: &Host) -> Vec<String> {
    let format_others = |hosts: HostSet| {
        (hosts.count_others(host) > 0)
            .then(|| format_other_hosts(&hosts, Some(host), Host::to_string))
    };
    let names = dedup_evidence(host.list_names()).filter_map(|name| {
        if let Some(reservation) = reader.get_name_reservation(name.value) {
            return Some(format!("Its name {name} is {reservation}."));
        }
        Some(format!(
            "Its name {name} also belongs to {}.",
            format_others(reader.find_hosts_by_name(name.value))?
        ))
    });
    let addresses = dedup_evidence(host.list_addresses()).filter_map(|address| {
        if address.origin.is_declared()
            && reader.get_address_reservation(*address.value) == Some(Reservation::Policy)
        {
            return Some(format!(
                "Its address {address} is also {}.",
                Reservation::Policy
            ));
        }
        Some(format!(
            "Its address {address} also belongs to {}.",
            format_others(reader.find_address_owners(*address.value))?
        ))
    });
    names.chain(addresses).collect()
}

fn list_ignored_values(host: &Host) -> Vec<String> {
    let dropped = list_conditions(host).filter_map(|(record, condition)| match condition {
        RecordCondition::Dropped(error) => Some(format!(
            "{} has a value that is ignored: {error}.",
            record.key
        )),
        _ => None,
    });
    describe_placeholder_name(host)
        .into_iter()
        .chain(dropped)
        .collect()
}

/// A sentence, if the host has a placeholder hostname and no other.
fn describe_placeholder_name(host: &Host) -> Option<String> {
    if host.list_names().next().is_some() {
        return None;
    }
    let (record, name) = list_conditions(host).find_map(|(record, condition)| match condition {
        RecordCondition::PlaceholderName(name) => Some((record, name)),
        _ => None,
    })?;
    let object_names: BTreeSet<_> = host.list_object_names().map(|name| name.value).collect();
    let fallback = match object_names.len() {
        0 => "no name".into(),
        1 => format!("its object name {}", text::format_list(object_names)),
        _ => format!(
            "one of its object names {}",
            text::format_list(object_names)
        ),
    };
    Some(format!(
        "{} has only the placeholder hostname {name}, so only {fallback} matches it.",
        record.key
    ))
}

fn list_conditions(host: &Host) -> impl Iterator<Item = (&InventoryRecord, &RecordCondition)> {
    host.list_records().flat_map(|record| {
        record
            .conditions
            .iter()
            .map(move |condition| (record, condition))
    })
}

/// The address families that this cluster's nodes request.
pub fn list_cluster_families(store: &Store) -> BTreeSet<Family> {
    let configured = store.list_platform_objects().flat_map(|platform| {
        platform
            .vips
            .iter()
            .map(|(vip, _)| *vip)
            .chain(platform.machine_networks.iter().map(ipnet::IpNet::addr))
    });
    let reported = store
        .get_nodes()
        .values()
        .flat_map(|node| node.addresses.iter().copied());
    configured
        .chain(reported)
        .map(Family::from_address)
        .collect()
}

/// Whether `host` has an address of `family`, or the policy has a range of it.
pub fn has_address_evidence(reader: &TrackingReader, host: &Host, family: Family) -> bool {
    let ranges = reader
        .get_policy()
        .address_ranges
        .iter()
        .map(|range| range.0.get_family());
    let own = host
        .list_addresses()
        .map(|candidate| *candidate.value)
        .filter(|address| reader.get_address_reservation(*address).is_none());
    own.map(Family::from_address)
        .chain(ranges)
        .any(|candidate| candidate == family)
}

fn check_family(reader: &TrackingReader, host: &Host, family: Family) -> Option<String> {
    if has_address_evidence(reader, host, family) {
        return None;
    }
    let mut sources = Vec::new();
    if family == Family::V6 && host.list_macs().next().is_some() {
        sources.push("EUI-64");
    }
    if reader.uses_dns() {
        sources.push("DNS");
    }
    let unless = if sources.is_empty() {
        String::new()
    } else {
        format!(" unless {} verifies it", sources.join(" or "))
    };
    Some(format!(
        "This cluster uses {} and the host has no such address. A CSR for one is held{unless}.",
        family.as_str()
    ))
}
