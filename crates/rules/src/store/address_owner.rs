//! Finds the hosts that an IP address belongs to by inventory.

use std::{collections::BTreeSet, fmt, net::IpAddr};

use ipnet::IpNet;

use super::{HostSet, TrackingReader, match_cache::HostQuery};
use crate::{
    inventory::{Evidence, Host, HostStatus, InventoryRecord, RecordCondition},
    model::{
        address::{self, Mac},
        index::IndexKey,
        resource::Kind,
    },
};

/// Why an address belongs to a host.
#[derive(Clone, Copy)]
pub enum AddressEvidence<'a> {
    Listed(Evidence<'a, IpAddr>),
    /// The EUI-64 address of a MAC in `record`, on one of the host's networks.
    Eui64 {
        mac: Mac,
        record: &'a InventoryRecord,
    },
}

impl AddressEvidence<'_> {
    pub fn is_declared(self) -> bool {
        match self {
            Self::Listed(evidence) => evidence.origin.is_declared(),
            Self::Eui64 { record, .. } => record.get_kind() == Kind::PolicyHost,
        }
    }
}

impl<'a> TrackingReader<'a> {
    /// The strongest evidence that `host` has `address`, regardless of other hosts.
    pub fn get_address_evidence(
        &self,
        address: IpAddr,
        host: &'a Host,
    ) -> Option<AddressEvidence<'a>> {
        let derived = Mac::from_eui64(address).and_then(|mac| {
            let (_, record) = host.list_macs().filter(|(own, _)| *own == mac).last()?;
            let mut networks = self
                .list_platform_objects()
                .flat_map(|(_, platform)| &platform.machine_networks);
            let is_on_link = networks.any(|network| network.contains(&address))
                || host
                    .list_addresses()
                    .any(|own| address::is_same_link(*own.value, address));
            is_on_link.then_some(AddressEvidence::Eui64 { mac, record })
        });
        let listed = host.find_address(address).map(AddressEvidence::Listed);
        listed
            .into_iter()
            .chain(derived)
            .min_by_key(|evidence| !evidence.is_declared())
    }

    /// The listed addresses of `host`, and the EUI-64 addresses of its MACs on their links and in
    /// the machine networks.
    pub(crate) fn list_host_addresses(&self, host: &Host) -> BTreeSet<IpAddr> {
        let mut addresses: BTreeSet<IpAddr> = host.list_addresses().map(|own| *own.value).collect();
        let networks = self
            .list_platform_objects()
            .flat_map(|(_, platform)| &platform.machine_networks);
        let mut links: Vec<IpAddr> = addresses
            .iter()
            .copied()
            .chain(networks.map(IpNet::network))
            .collect();
        links.retain(IpAddr::is_ipv6);
        links.dedup_by(|a, b| address::is_same_link(*a, *b));
        for (mac, _) in host.list_macs() {
            addresses.extend(links.iter().filter_map(|neighbor| mac.to_eui64(*neighbor)));
        }
        addresses
    }

    /// The hosts that have `address` and pass `filter`. Unless `query` is for all of them, a
    /// declaration outranks inspection.
    fn search_owners(
        &self,
        address: IpAddr,
        query: HostQuery,
        filter: fn(&Self, &'a Host) -> bool,
    ) -> HostSet<'a> {
        let prefer_declared = !matches!(query, HostQuery::AllByAddress(_));
        let list_keys = || {
            [IndexKey::HostAddress(address)]
                .into_iter()
                .chain(Mac::from_eui64(address).map(IndexKey::HostMac))
        };
        self.search_hosts(
            list_keys().find_map(|index_key| self.get_shared_key(index_key)),
            query,
            |reader| {
                let owners: Vec<_> = list_keys()
                    .flat_map(|index_key| reader.find_indexed_hosts(index_key))
                    .filter_map(|(slot, host)| {
                        Some((
                            slot,
                            host,
                            reader.get_address_evidence(address, host)?.is_declared(),
                        ))
                    })
                    .filter(|(_, host, _)| filter(reader, host))
                    .collect();
                let requires_declared =
                    prefer_declared && owners.iter().any(|(.., is_declared)| *is_declared);
                let best = owners
                    .into_iter()
                    .filter(|(.., is_declared)| *is_declared || !requires_declared);
                best.map(|(slot, host, _)| (slot, host)).collect()
            },
        )
    }

    /// The active hosts that `address` belongs to. More than one is a conflict.
    pub fn find_address_owners(&self, address: IpAddr) -> HostSet<'a> {
        self.search_owners(
            address,
            HostQuery::ActiveByAddress(address),
            Self::is_active,
        )
    }

    /// The installed hosts of other clusters that have `address`.
    pub fn find_foreign_address_owners(&self, address: IpAddr) -> HostSet<'a> {
        self.search_owners(address, HostQuery::ForeignByAddress(address), |_, host| {
            matches!(host.status, HostStatus::Foreign(_))
                && !host.has_condition(&RecordCondition::NeverInstalled)
        })
    }

    /// Every host that has `address`, active or not.
    pub fn find_all_address_owners(&self, address: IpAddr) -> HostSet<'a> {
        self.search_owners(address, HostQuery::AllByAddress(address), |_, _| true)
    }

    /// The one active host that `address` belongs to, unless it is reserved.
    pub fn find_sole_owner(&self, address: IpAddr) -> Option<&'a Host> {
        if self.get_address_reservation(address).is_some() {
            return None;
        }
        self.find_address_owners(address).get_only_host()
    }
}

impl fmt::Display for AddressEvidence<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Listed(evidence) => f.write_str(&evidence.format_source()),
            Self::Eui64 { mac, record } => write!(f, "EUI-64 of {mac} in {}", record.key),
        }
    }
}
