//! One object of a dump, and which of its copies is used.

use std::cmp::Reverse;

use compact_str::CompactString;
use jiff::Timestamp;
use rules::{
    inventory::{Link, RecordCondition},
    model::{index, node::Readiness, resource::Kind},
    parse::{self, PrunedValue},
    store::object::Object,
};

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
    pub object: Object,
    /// Whether another copy has the same version and different content.
    has_conflict: bool,
}

impl SavedObject {
    pub(super) fn parse(kind: Kind, api_version_index: usize, value: &PrunedValue) -> Option<Self> {
        let mut object = parse::parse_object(kind, value)?;
        if let Object::Csr(csr) = &mut object {
            // This runs on the worker threads.
            csr.decode_request();
        }
        let version = Version {
            created_at: value
                .get_text("metadata.creationTimestamp")
                .and_then(|time| time.parse().ok()),
            resource_version: value
                .get_text("metadata.resourceVersion")
                .and_then(|version| version.parse().ok()),
            has_terminal_condition: matches!(&object, Object::Csr(csr) if csr.status.terminal_condition.is_some()),
            updated_at: match &object {
                Object::Node(node) => node.heartbeat_at.max(node.transitioned_at),
                Object::InventoryRecord(record) => record.started_at.max(record.finished_at),
                Object::NodeLease(lease) => lease.renewed_at.filter(|time| *time < Timestamp::MAX),
                _ => None,
            },
            api_version_index: Reverse(api_version_index),
        };
        Some(Self {
            version,
            object,
            has_conflict: false,
        })
    }

    pub(super) fn get_latest_time(&self) -> Option<Timestamp> {
        self.version.created_at.max(self.version.updated_at)
    }

    /// The other kinds that describe this object's host.
    pub(super) fn list_required_kinds(&self) -> Vec<Kind> {
        let Object::InventoryRecord(record) = &self.object else {
            return Vec::new();
        };
        let mut kinds = Vec::new();
        for link in &record.links {
            match link {
                Link::With(key) | Link::Needs(key) | Link::Claims(key) | Link::Allocated(key) => {
                    kinds.push(key.kind);
                }
                Link::TinkerbellMachine(_) => {
                    kinds.extend([Kind::TinkerbellHardware, Kind::ClusterApiMachine]);
                }
                _ => {}
            }
        }
        // v1beta1 has the results of an inspection only in HardwareData.
        let is_v1beta1_host = record.get_kind() == Kind::BareMetalHost
            && self.version.api_version_index != Reverse(0);
        if is_v1beta1_host && record.addresses.is_empty() {
            kinds.push(Kind::HardwareData);
        }
        kinds
    }

    /// Makes `hosts` show the redacted field beside its host.
    pub(super) fn mark_redacted(&mut self, field: &str) {
        if let Object::InventoryRecord(record) = &mut self.object {
            record.conditions.push(RecordCondition::Dropped(format!(
                "{field} is redacted or invalid in the dump"
            )));
        }
    }

    pub(super) fn keep_newer(&mut self, other: Self) {
        if other.version > self.version {
            *self = other;
        } else if other.version == self.version && other.object != self.object {
            let (own_content, own_manager) = split_field_manager(&self.object);
            let (other_content, other_manager) = split_field_manager(&other.object);
            self.has_conflict |= own_content != other_content;
            // The choice must not depend on the order of the files.
            if (other_manager, index::hash_value(&other_content))
                > (own_manager, index::hash_value(&own_content))
            {
                self.object = other.object;
            }
        }
    }

    /// Conflicting copies are no evidence: the object is marked so that it can only hold a request.
    pub(super) fn into_object(mut self) -> Object {
        const CAUSE: &str = "the dump has two copies with the same version and different content";
        match &mut self.object {
            _ if !self.has_conflict => {}
            Object::Csr(csr) => csr.spec.parse_error = Some(CAUSE.into()),
            Object::Node(node) => node.readiness = Readiness::NotReady,
            Object::InventoryRecord(record) => record
                .conditions
                .push(RecordCondition::Invalid(CAUSE.into())),
            Object::Platform(key, platform) => {
                platform.parse_error = Some(format!("for {key}, {CAUSE}"));
            }
            Object::EgressIp(egress) => egress.clear_nodes(),
            Object::ApiService(_) => {}
            Object::NodeLease(lease) => lease.renewed_at = Some(Timestamp::MAX),
            Object::AdmissionRecord(record) => record.claim = Err(CAUSE.into()),
        }
        self.object
    }
}

/// Separates what was parsed from `metadata.managedFields`, which `oc get` omits and a must-gather
/// keeps.
fn split_field_manager(object: &Object) -> (Object, Option<CompactString>) {
    let mut content = object.clone();
    let condition = if let Object::Csr(csr) = &mut content {
        csr.status.terminal_condition.as_mut()
    } else {
        None
    };
    let manager = condition.and_then(|condition| condition.manager.take());
    (content, manager)
}
