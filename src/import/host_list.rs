//! What one file says about a cluster's hosts.

use std::{
    collections::{BTreeSet, HashSet},
    hash::Hash,
    net::IpAddr,
};

use rules::{
    model::{address::Mac, name::Name},
    policy::{HostEntry, Policy},
};

/// One host as one file describes it.
#[derive(Clone, Default)]
pub(super) struct ListedHost {
    /// The first is the policy entry's `name`.
    pub names: Vec<Name>,
    pub addresses: Vec<IpAddr>,
    pub macs: Vec<Mac>,
    /// False if only the base policy has it.
    pub is_imported: bool,
}

#[derive(Default)]
pub(super) struct HostList {
    pub file: String,
    pub hosts: Vec<ListedHost>,
    pub domains: Vec<Name>,
    /// The addresses that the file declares as VIPs.
    pub vips: Vec<IpAddr>,
    pub dns_records: Vec<DnsRecord>,
}

/// A static DNS record.
pub(super) struct DnsRecord {
    pub names: Vec<Name>,
    pub address: IpAddr,
}

impl HostList {
    pub(super) fn from_policy(file: &str, policy: Policy) -> Self {
        let convert_entry = |entry: HostEntry| ListedHost {
            names: [entry.name]
                .into_iter()
                .chain(entry.names)
                .map(|name| name.0)
                .collect(),
            addresses: entry.addresses.iter().map(|address| address.0).collect(),
            macs: entry.macs.iter().map(|mac| mac.0).collect(),
            is_imported: false,
        };
        Self {
            file: file.into(),
            hosts: policy.hosts.into_iter().map(convert_entry).collect(),
            domains: policy.domains.into_iter().map(|domain| domain.0).collect(),
            ..Self::default()
        }
    }
}

impl ListedHost {
    /// One host with the values of all `entries`, in their order.
    pub(super) fn combine(entries: &[&Self]) -> Self {
        Self {
            names: list_unique(entries.iter().flat_map(|host| host.names.clone())),
            addresses: list_unique(entries.iter().flat_map(|host| host.addresses.clone())),
            macs: list_unique(entries.iter().flat_map(|host| host.macs.clone())),
            is_imported: entries.iter().any(|host| host.is_imported),
        }
    }

    pub(super) fn describe(&self) -> String {
        let name = self.names.first().map(Name::to_string);
        let mac = || {
            self.macs
                .first()
                .map(|mac| format!("with MAC address {mac}"))
        };
        let address = || {
            self.addresses
                .first()
                .map(|address| format!("with address {address}"))
        };
        name.or_else(mac).or_else(address).unwrap_or_default()
    }
}

/// `worker-0` and `worker-0.DOMAIN` are one name.
pub(super) fn normalize_name<'a>(name: &'a Name, domains: &BTreeSet<Name>) -> &'a str {
    name.get_trusted_label(domains).unwrap_or(name.as_str())
}

/// Removes duplicates, keeping the order.
pub(super) fn list_unique<T: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items
        .into_iter()
        .filter(|item| seen.insert(item.clone()))
        .collect()
}
