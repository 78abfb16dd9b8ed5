//! The objects of a dump: the newest copy of each, all from one cluster.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
};

use compact_str::CompactString;
use jiff::Timestamp;
use rules::{
    inventory::{Link, RecordCondition},
    model::{
        index,
        node::Readiness,
        resource::{Key, Kind},
    },
    parse::{self, PrunedValue},
    store::{Store, object::Object},
    text,
};

use super::{DumpError, documents::ParsedFile};

#[derive(Default)]
pub struct Objects {
    saved: BTreeMap<Key, SavedObject>,
    /// The first value of each cluster identifier, and its file.
    cluster_identifiers: BTreeMap<String, (String, String)>,
    /// The kinds that the dump has an object or a typed list of.
    pub kinds: BTreeSet<Kind>,
    /// The latest timestamp in any object, which replaces the current time.
    pub latest_time: Option<Timestamp>,
    /// The objects that a `WholeObjectFilter` selected.
    pub whole_objects: Vec<serde_json::Value>,
}

/// A field that has one value for the lifetime of a cluster.
pub(super) struct ClusterIdentifier {
    field: String,
    value: String,
}

/// `kind` is `None` for an object that is not known to be of a supported kind.
pub(super) fn list_cluster_identifiers(kind: Option<Kind>, object: &PrunedValue) -> Vec<ClusterIdentifier> {
    let (label, paths): (_, &[&str]) = match (kind, object.get_text("metadata.name")) {
        (Some(Kind::Dns), Some("cluster")) => ("DNS cluster", &["spec.baseDomain", "metadata.uid"]),
        (Some(Kind::Infrastructure), Some("cluster")) => {
            ("Infrastructure cluster", &["status.apiServerURL", "metadata.uid"])
        }
        (None, Some("kube-system")) if object.get_text("kind") == Some("Namespace") => {
            ("Namespace kube-system", &["metadata.uid"])
        }
        _ => return Vec::new(),
    };
    let get_identifier = |path: &&str| {
        Some(ClusterIdentifier { field: format!("{path} of {label}"), value: object.get_text(path)?.into() })
    };
    paths.iter().filter_map(get_identifier).collect()
}

/// Orders two copies of an object, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    created_at: Option<Timestamp>,
    resource_version: Option<u64>,
    has_terminal_condition: bool,
    updated_at: Option<Timestamp>,
    /// The index in `Resource::versions`. One object has different fields in two API versions.
    api_version_index: Reverse<usize>,
}

pub(super) struct SavedObject {
    version: Version,
    object: Object,
    /// Whether another copy has the same version and different content.
    has_conflict: bool,
}

impl Objects {
    pub(super) fn add_file(&mut self, file: ParsedFile) -> Result<(), DumpError> {
        for ClusterIdentifier { field, value } in file.cluster_identifiers {
            let entry = self.cluster_identifiers.entry(field.clone());
            let (first_value, first_file) = entry.or_insert_with(|| (value.clone(), file.name.clone()));
            if *first_value != value {
                let [value, first_value] = [&value, &*first_value].map(|value| text::quote_text(value));
                let cause = format!(
                    "the objects are from two clusters: {field} is {value} here and {first_value} in {first_file}; \
                     pass one cluster with --from, and its hub or management cluster with --inventory-from"
                );
                return Err(DumpError::new(file.name, cause));
            }
        }
        self.kinds.extend(file.kinds);
        self.whole_objects.extend(file.whole_objects);
        for saved in file.objects {
            self.latest_time = self.latest_time.max(saved.version.created_at).max(saved.version.updated_at);
            match self.saved.entry(saved.object.get_key()) {
                Entry::Vacant(entry) => _ = entry.insert(saved),
                Entry::Occupied(entry) => entry.into_mut().keep_newer(saved),
            }
        }
        Ok(())
    }

    /// Replaces the inventory with that of another cluster's dump, whose other objects are discarded.
    pub fn replace_inventory(&mut self, other: Self) {
        self.saved.retain(|key, _| !key.kind.is_inventory());
        self.saved.extend(other.saved.into_iter().filter(|(key, _)| key.kind.is_inventory()));
        self.kinds.retain(|kind| !kind.is_inventory());
        self.kinds.extend(other.kinds.into_iter().filter(|kind| kind.is_inventory()));
        self.latest_time = self.latest_time.max(other.latest_time);
    }

    pub fn list_keys(&self) -> impl Iterator<Item = &Key> {
        self.saved.keys()
    }

    /// The kinds that objects refer to and that were not saved at all.
    pub fn list_missing_kinds(&self) -> BTreeSet<Kind> {
        let required_kinds = self.saved.values().flat_map(SavedObject::list_required_kinds);
        required_kinds.filter(|kind| !self.kinds.contains(kind)).collect()
    }

    pub fn load_store(self, store: &mut Store) {
        for kind in self.kinds {
            store.set_kind_served(kind, true);
        }
        for saved in self.saved.into_values() {
            store.upsert_object(saved.into_object());
        }
        store.apply_pending_changes();
    }
}

impl SavedObject {
    pub(super) fn parse(kind: Kind, api_version_index: usize, value: &PrunedValue) -> Option<Self> {
        let mut object = parse::parse_object(kind, value)?;
        if let Object::Csr(csr) = &mut object {
            // This runs on the worker threads.
            csr.decode_request();
        }
        let version = Version {
            created_at: value.get_text("metadata.creationTimestamp").and_then(|time| time.parse().ok()),
            resource_version: value.get_text("metadata.resourceVersion").and_then(|version| version.parse().ok()),
            has_terminal_condition: matches!(&object, Object::Csr(csr) if csr.status.terminal_condition.is_some()),
            updated_at: match &object {
                Object::Node(node) => node.heartbeat_at.max(node.transitioned_at),
                Object::InventoryRecord(record) => record.started_at.max(record.finished_at),
                Object::NodeLease(lease) => lease.renewed_at.filter(|time| *time < Timestamp::MAX),
                _ => None,
            },
            api_version_index: Reverse(api_version_index),
        };
        Some(Self { version, object, has_conflict: false })
    }

    /// The other kinds that describe this object's host.
    fn list_required_kinds(&self) -> Vec<Kind> {
        let Object::InventoryRecord(record) = &self.object else { return Vec::new() };
        let mut kinds = Vec::new();
        for link in &record.links {
            match link {
                Link::With(key) | Link::Needs(key) | Link::Claims(key) | Link::Allocated(key) => kinds.push(key.kind),
                Link::TinkerbellMachine(_) => kinds.extend([Kind::TinkerbellHardware, Kind::ClusterApiMachine]),
                _ => {}
            }
        }
        // v1beta1 has the results of an inspection only in HardwareData.
        let is_v1beta1_host = record.get_kind() == Kind::BareMetalHost && self.version.api_version_index != Reverse(0);
        if is_v1beta1_host && record.addresses.is_empty() {
            kinds.push(Kind::HardwareData);
        }
        kinds
    }

    /// Makes `hosts` show the redacted field beside its host.
    pub(super) fn mark_redacted(&mut self, field: &str) {
        if let Object::InventoryRecord(record) = &mut self.object {
            record.conditions.push(RecordCondition::Dropped(format!("{field} is redacted or invalid in the dump")));
        }
    }

    fn keep_newer(&mut self, other: Self) {
        if other.version > self.version {
            *self = other;
        } else if other.version == self.version && other.object != self.object {
            let (own_content, own_manager) = split_field_manager(&self.object);
            let (other_content, other_manager) = split_field_manager(&other.object);
            self.has_conflict |= own_content != other_content;
            // The choice must not depend on the order of the files.
            if (other_manager, index::hash_value(&other_content)) > (own_manager, index::hash_value(&own_content)) {
                self.object = other.object;
            }
        }
    }

    /// Conflicting copies are no evidence: the object is marked so that it can only hold a request.
    fn into_object(mut self) -> Object {
        const CAUSE: &str = "the dump has two copies with the same version and different content";
        match &mut self.object {
            _ if !self.has_conflict => {}
            Object::Csr(csr) => csr.spec.parse_error = Some(CAUSE.into()),
            Object::Node(node) => node.readiness = Readiness::NotReady,
            Object::InventoryRecord(record) => record.conditions.push(RecordCondition::Invalid(CAUSE.into())),
            Object::Platform(key, platform) => platform.parse_error = Some(format!("for {key}, {CAUSE}")),
            Object::EgressIp(egress) => egress.clear_nodes(),
            Object::ApiService(_) => {}
            Object::NodeLease(lease) => lease.renewed_at = Some(Timestamp::MAX),
            Object::AdmissionRecord(record) => record.claim = Err(CAUSE.into()),
        }
        self.object
    }
}

/// Separates what was parsed from `metadata.managedFields`, which `oc get` omits and a must-gather keeps.
fn split_field_manager(object: &Object) -> (Object, Option<CompactString>) {
    let mut content = object.clone();
    let condition = if let Object::Csr(csr) = &mut content { csr.status.terminal_condition.as_mut() } else { None };
    let manager = condition.and_then(|condition| condition.manager.take());
    (content, manager)
}
