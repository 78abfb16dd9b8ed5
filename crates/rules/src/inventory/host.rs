//! One machine: all the records that describe it.

use std::{
    collections::BTreeSet,
    fmt,
    hash::{Hash, Hasher},
    net::IpAddr,
    sync::Arc,
};

use jiff::Timestamp;

use super::{HostStatus, InventoryRecord, Origin, RecordCondition};
use crate::{
    model::{
        address::Mac,
        name::Name,
        resource::{Key, Kind},
    },
    text,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// Never empty. The first one names the host.
    pub(super) records: Vec<Arc<InventoryRecord>>,
    /// The object names that a machine without a DHCP name may boot with, each with its index in
    /// `records`.
    object_names: Box<[(Name, usize)]>,
    /// Sorted for binary search, with the strongest evidence first among equals. An annotation can
    /// list thousands.
    by_name: Box<[Position]>,
    by_label: Box<[Position]>,
    by_address: Box<[Position]>,
    pub status: HostStatus,
}

/// An index in `Host::records`, and an index in that record's names or addresses.
type Position = (u32, u32);
/// In place of a record's index: the second index is in `Host::object_names`.
const OBJECT_NAME: u32 = u32::MAX;

/// A name or an address with the object and field it came from.
pub struct Evidence<'a, T> {
    pub value: &'a T,
    pub record: &'a InventoryRecord,
    pub origin: Origin,
}

// Derived impls would need `T: Copy`.
impl<T> Copy for Evidence<'_, T> {}

impl<T> Clone for Evidence<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Evidence<'_, T> {
    pub fn format_source(&self) -> String {
        format!("{} {}", self.record.key, self.origin)
    }
}

impl<T: fmt::Display> fmt::Display for Evidence<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.value, self.format_source())
    }
}

/// Keeps the first evidence for each value.
pub fn dedup_evidence<'a, T: Ord + 'a>(
    all: impl Iterator<Item = Evidence<'a, T>>,
) -> impl Iterator<Item = Evidence<'a, T>> {
    let mut seen = BTreeSet::new();
    all.filter(move |evidence| seen.insert(evidence.value))
}

impl Host {
    pub(super) fn new(mut records: Vec<Arc<InventoryRecord>>, status: HostStatus) -> Self {
        records.shrink_to_fit();
        let (object_names, by_name, by_label, by_address) = Default::default();
        let mut host = Self {
            records,
            object_names,
            by_name,
            by_label,
            by_address,
            status,
        };
        host.object_names = host.collect_object_names();

        let mut by_name = host.list_positions(|record| record.names.len());
        by_name.retain(|position| !host.is_object_selector(host.get_name_at(*position)));
        by_name.extend(
            (0..)
                .zip(&host.object_names)
                .map(|(index, _)| (OBJECT_NAME, index)),
        );
        by_name.sort_by_key(|position| {
            let origin = host.get_name_at(*position).origin;
            (
                origin.is_object_name(),
                origin == Origin::InfrastructureName,
                !origin.is_declared(),
            )
        });
        let mut by_label = by_name.clone();
        by_label.sort_by_key(|position| host.get_name_at(*position).value.get_first_label());
        by_name.sort_by_key(|position| host.get_name_at(*position).value);
        let mut by_address = host.list_positions(|record| record.addresses.len());
        by_address.sort_by_key(|position| {
            let evidence = host.get_address_at(*position);
            (evidence.value, !evidence.origin.is_declared())
        });
        Self {
            by_name: by_name.into(),
            by_label: by_label.into(),
            by_address: by_address.into(),
            ..host
        }
    }

    /// The host that a Node is when it matches no other. It has the Node's name and no address.
    pub(crate) fn from_node_name(name: &Name) -> Self {
        let mut record = InventoryRecord::new(Key::from_name(Kind::Node, name.as_str()));
        record.names.push((name.clone(), Origin::NodeName));
        Self::new(vec![record.into()], HostStatus::Live)
    }

    fn collect_object_names(&self) -> Box<[(Name, usize)]> {
        let main_record = self
            .get_record(Kind::BareMetalHost)
            .or_else(|| self.get_machine());
        let may_name_node = |record: &InventoryRecord| {
            matches!(
                record.get_kind(),
                Kind::ClusterApiMachine | Kind::Metal3Machine
            ) || main_record.is_some_and(|main| main.key == record.key)
        };
        let records = self
            .list_records()
            .enumerate()
            .filter(|(_, record)| may_name_node(record));
        records
            .filter_map(|(index, record)| Some((Name::parse_node_name(&record.key.name)?, index)))
            .filter(|(name, _)| !name.is_placeholder())
            .collect()
    }

    /// A policy entry's `name` is no hostname if it only selects an object.
    fn is_object_selector(&self, evidence: Evidence<Name>) -> bool {
        let is_selected = |record: &InventoryRecord| {
            record.get_kind() != Kind::PolicyHost && *record.key.name == *evidence.value.as_str()
        };
        evidence.origin == Origin::EntryName && self.list_records().any(is_selected)
    }

    fn list_positions(&self, count_values: fn(&InventoryRecord) -> usize) -> Vec<Position> {
        let records = (0..).zip(self.list_records());
        records
            .flat_map(|(outer, record)| {
                (0..)
                    .take(count_values(record))
                    .map(move |inner| (outer, inner))
            })
            .collect()
    }

    fn get_name_at(&self, (record_index, index): Position) -> Evidence<'_, Name> {
        if record_index == OBJECT_NAME {
            let (value, record_index) = &self.object_names[index as usize];
            return Evidence {
                value,
                record: &self.records[*record_index],
                origin: Origin::ObjectName,
            };
        }
        let record = &*self.records[record_index as usize];
        let (value, origin) = &record.names[index as usize];
        Evidence {
            value,
            record,
            origin: *origin,
        }
    }

    fn get_address_at(&self, (record_index, index): Position) -> Evidence<'_, IpAddr> {
        let record = &*self.records[record_index as usize];
        let (value, origin) = &record.addresses[index as usize];
        Evidence {
            value,
            record,
            origin: *origin,
        }
    }

    /// The strongest evidence for exactly `name`.
    pub(crate) fn find_name(&self, name: &Name) -> Option<Evidence<'_, Name>> {
        let index = self
            .by_name
            .partition_point(|position| self.get_name_at(*position).value < name);
        Some(self.get_name_at(*self.by_name.get(index)?)).filter(|evidence| evidence.value == name)
    }

    /// The strongest evidence for a name whose first label is `label`.
    pub(crate) fn find_name_by_label(&self, label: &str) -> Option<Evidence<'_, Name>> {
        let get_label = |position: &Position| self.get_name_at(*position).value.get_first_label();
        let position = self.by_label.get(
            self.by_label
                .partition_point(|position| get_label(position) < Some(label)),
        )?;
        (get_label(position) == Some(label)).then(|| self.get_name_at(*position))
    }

    /// The strongest evidence for `address`.
    pub(crate) fn find_address(&self, address: IpAddr) -> Option<Evidence<'_, IpAddr>> {
        let index = self
            .by_address
            .partition_point(|position| *self.get_address_at(*position).value < address);
        Some(self.get_address_at(*self.by_address.get(index)?))
            .filter(|evidence| *evidence.value == address)
    }

    /// Counts a name once for each field that has it.
    pub(crate) fn count_names(&self) -> usize {
        self.by_name.len()
    }

    /// The key of the primary record, which identifies the host.
    pub fn get_key(&self) -> &Key {
        &self.get_primary_record().key
    }

    pub fn list_records(&self) -> impl Iterator<Item = &InventoryRecord> {
        self.records.iter().map(|record| &**record)
    }

    pub fn get_record(&self, kind: Kind) -> Option<&InventoryRecord> {
        self.list_records().find(|record| record.get_kind() == kind)
    }

    pub fn get_machine(&self) -> Option<&InventoryRecord> {
        self.list_records()
            .find(|record| record.get_kind().is_machine())
    }

    /// The record that names the host.
    pub fn get_primary_record(&self) -> &InventoryRecord {
        &self.records[0]
    }

    /// `namespace/name`, as reports and `--host` have it.
    pub fn format_id(&self) -> String {
        self.get_primary_record().key.format_path()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    pub fn is_live(&self) -> bool {
        self.status == HostStatus::Live
    }

    pub fn is_policy_only(&self) -> bool {
        self.get_primary_record().get_kind() == Kind::PolicyHost
    }

    /// Whether it is only a Node, under `--recover` or `trustRegisteredNodes`. The inventory does
    /// not list such a host.
    pub fn is_node(&self) -> bool {
        self.get_key().kind == Kind::Node
    }

    /// The Node name in its Machine's `status.nodeRef`. A node can influence that reference.
    pub fn get_node_ref(&self) -> Option<&str> {
        self.list_records()
            .find_map(|record| record.node_ref.as_deref())
    }

    pub fn has_node_ref(&self, node: &Name) -> bool {
        self.list_records()
            .any(|record| record.node_ref.as_deref() == Some(node.as_str()))
    }

    pub fn has_condition(&self, condition: &RecordCondition) -> bool {
        self.list_records()
            .any(|record| record.has_condition(condition))
    }

    /// Hostnames and declared names.
    pub fn list_names(&self) -> impl Iterator<Item = Evidence<'_, Name>> {
        let names = self.list_evidence(|record| &record.names);
        names.filter(|evidence| {
            !evidence.origin.is_object_name() && !self.is_object_selector(*evidence)
        })
    }

    pub fn list_object_names(&self) -> impl Iterator<Item = Evidence<'_, Name>> {
        let own_names = (self.object_names.iter()).map(|(value, index)| Evidence {
            value,
            record: &self.records[*index],
            origin: Origin::ObjectName,
        });
        let referenced_names = self
            .list_evidence(|record| &record.names)
            .filter(|name| name.origin.is_object_name());
        dedup_evidence(own_names.chain(referenced_names))
    }

    /// Every name that a requested name can match.
    pub fn list_all_names(&self) -> impl Iterator<Item = Evidence<'_, Name>> {
        self.list_names().chain(self.list_object_names())
    }

    /// Every requested name that could match this host. Some may match another host better.
    pub fn list_name_variants(&self, domains: &BTreeSet<Name>) -> BTreeSet<Name> {
        dedup_evidence(self.list_all_names())
            .flat_map(|name| name.value.list_variants(domains))
            .collect()
    }

    pub fn list_addresses(&self) -> impl Iterator<Item = Evidence<'_, IpAddr>> {
        self.list_evidence(|record| &record.addresses)
    }

    pub fn list_macs(&self) -> impl Iterator<Item = (Mac, &InventoryRecord)> {
        self.list_records()
            .flat_map(|record| record.macs.iter().map(move |mac| (*mac, record)))
    }

    pub fn get_recovery_deadline(&self) -> Option<Timestamp> {
        self.list_records()
            .filter_map(|record| record.authorization.as_ref()?.recover_until)
            .max()
    }

    fn list_evidence<'a, T: 'a>(
        &'a self,
        get_values: fn(&'a InventoryRecord) -> &'a Vec<(T, Origin)>,
    ) -> impl Iterator<Item = Evidence<'a, T>> {
        self.list_records().flat_map(move |record| {
            get_values(record)
                .iter()
                .map(move |(value, origin)| Evidence {
                    value,
                    record,
                    origin: *origin,
                })
        })
    }
}

impl Hash for Host {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.get_key(), &self.status).hash(hasher);
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text::escape_text(&self.format_id()))
    }
}
