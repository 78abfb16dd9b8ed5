//! The hosts, kept current one change at a time: only the objects connected to a changed one are
//! merged again.

mod amendment;
mod grouping;
mod host;
mod join_window;
mod policy_hosts;
mod record;
mod requestor;
mod status;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use slab::Slab;

pub use self::{
    host::{Evidence, Host, dedup_evidence},
    join_window::{InstallEvent, JoinWindow},
    record::{
        ADDRESSES_ANNOTATION, AuthorizationFields, ClusterRef, InventoryRecord, Link,
        NAMES_ANNOTATION, NotLiveCause, Origin, RECOVER_ANNOTATION, REQUESTOR_ANNOTATION,
        RecordCondition,
    },
    requestor::Requestor,
    status::{Defect, HostStatus, StatusCause},
};
use crate::{
    model::{
        index::{Index, IndexKey, IndexKeyHash},
        name::Name,
        resource::{Key, Kind},
    },
    policy::HostEntry,
    text,
};

/// The kinds that several clusters keep side by side.
const MULTI_CLUSTER_KINDS: [Kind; 3] = [Kind::Agent, Kind::ClusterApiMachine, Kind::Metal3Machine];

/// What merging depends on besides the records.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Scope {
    pub domains: BTreeSet<Name>,
    pub cluster_names: Vec<String>,
    /// The served kinds. A reference to an object of any other kind is not treated as dangling.
    pub kinds: BTreeSet<Kind>,
}

impl Scope {
    pub fn includes_cluster(&self, cluster: &ClusterRef) -> bool {
        self.cluster_names
            .iter()
            .any(|cluster_name| match cluster_name.split_once('/') {
                Some((namespace, name)) => {
                    name == &*cluster.name
                        && cluster
                            .namespace
                            .as_deref()
                            .is_none_or(|ns| ns == namespace)
                }
                None => **cluster_name == *cluster.name,
            })
    }
}

#[derive(Clone, Default)]
pub struct Inventory {
    scope: Scope,
    has_entries: bool,
    records: Slab<Arc<InventoryRecord>>,
    /// Records by every key that can link them to another.
    links: Index,
    /// Link keys that changed since the last `apply_pending_changes`.
    dirty_keys: HashSet<IndexKeyHash>,
    hosts: Slab<Host>,
    host_index: Index,
    /// How many objects of each of the `MULTI_CLUSTER_KINDS` name each cluster.
    cluster_object_counts: BTreeMap<(Kind, Option<ClusterRef>), usize>,
}

impl Inventory {
    pub(crate) fn new(scope: Scope, entries: &[HostEntry]) -> Self {
        let mut inventory = Self {
            scope,
            has_entries: !entries.is_empty(),
            ..Self::default()
        };
        for entry in entries {
            inventory.upsert_record(InventoryRecord::from_policy(entry));
        }
        inventory
    }

    pub fn get_scope(&self) -> &Scope {
        &self.scope
    }

    pub(crate) fn update_scope(&mut self, change: impl FnOnce(&mut Scope)) {
        let previous = self.scope.clone();
        change(&mut self.scope);
        if previous != self.scope {
            self.dirty_keys.extend(
                self.records
                    .iter()
                    .map(|(_, record)| IndexKey::Object(&record.key).to_hash()),
            );
        }
    }

    pub(crate) fn upsert_record(&mut self, record: InventoryRecord) {
        if self
            .find_slot(&record.key)
            .is_some_and(|slot| *self.records[slot] == record)
        {
            return;
        }
        self.remove_record(&record.key);
        if MULTI_CLUSTER_KINDS.contains(&record.get_kind()) {
            *self
                .cluster_object_counts
                .entry((record.get_kind(), record.cluster.as_deref().cloned()))
                .or_default() += 1;
        }
        let key_hashes = self.list_link_keys(&record);
        self.dirty_keys
            .insert(IndexKey::Object(&record.key).to_hash());
        self.links
            .insert(&key_hashes, self.records.insert(Arc::new(record)));
    }

    pub(crate) fn remove_record(&mut self, key: &Key) {
        let Some(slot) = self.find_slot(key) else {
            return;
        };
        let record = self.records.remove(slot);
        let count_key = (record.get_kind(), record.cluster.as_deref().cloned());
        if let Some(count) = self
            .cluster_object_counts
            .remove(&count_key)
            .filter(|count| *count > 1)
        {
            self.cluster_object_counts.insert(count_key, count - 1);
        }
        let key_hashes = self.list_link_keys(&record);
        self.links.remove(&key_hashes, slot);
        self.dirty_keys.extend(key_hashes);
    }

    pub fn list_keys(&self) -> impl Iterator<Item = &Key> {
        self.records.iter().map(|(_, record)| &record.key)
    }

    /// Merges what has changed, and calls `on_change` with each removed or added host and its index
    /// keys.
    pub(crate) fn apply_pending_changes(
        &mut self,
        mut on_change: impl FnMut(&Host, &[IndexKeyHash]),
    ) {
        let mut visited = HashSet::new();
        for start in std::mem::take(&mut self.dirty_keys) {
            let (records, stale_slots) = self.collect_component(start, &mut visited);
            let mut previous: Vec<Option<Host>> = Vec::new();
            for slot in stale_slots {
                let host = self.hosts.remove(slot);
                self.host_index.remove(&list_host_keys(&host), slot);
                previous.push(Some(host));
            }
            previous.sort_by_cached_key(|host| host.as_ref().map(|host| host.get_key().clone()));
            let previous_keys: Vec<Key> = previous
                .iter()
                .flatten()
                .map(|host| host.get_key().clone())
                .collect();
            for host in build_hosts(records, &self.scope) {
                let key_hashes = list_host_keys(&host);
                let previous_index = previous_keys.binary_search(host.get_key()).ok();
                if previous_index
                    .and_then(|index| previous[index].take_if(|old| *old == host))
                    .is_none()
                {
                    on_change(&host, &key_hashes);
                }
                self.host_index.insert(&key_hashes, self.hosts.insert(host));
            }
            for host in previous.iter().flatten() {
                on_change(host, &list_host_keys(host));
            }
        }
    }

    /// The unvisited records connected to `start`, and the slots of the hosts that contain them or
    /// a removed record.
    fn collect_component(
        &self,
        start: IndexKeyHash,
        visited: &mut HashSet<IndexKeyHash>,
    ) -> (Vec<Arc<InventoryRecord>>, BTreeSet<usize>) {
        let (mut slots, mut stale_slots, mut queue) =
            (BTreeSet::new(), BTreeSet::new(), vec![start]);
        while let Some(key_hash) = queue.pop() {
            if !visited.insert(key_hash) {
                continue;
            }
            for slot in self.links.get(key_hash).filter(|slot| slots.insert(*slot)) {
                queue.extend(self.list_link_keys(&self.records[slot]));
            }
            for slot in self.host_index.get(key_hash) {
                let objects = || {
                    self.hosts[slot]
                        .list_records()
                        .map(|record| IndexKey::Object(&record.key).to_hash())
                };
                if objects().any(|object| object == key_hash) && stale_slots.insert(slot) {
                    queue.extend(objects());
                }
            }
        }
        (
            slots
                .into_iter()
                .map(|slot| self.records[slot].clone())
                .collect(),
            stale_slots,
        )
    }

    pub(crate) fn has_pending_changes(&self) -> bool {
        !self.dirty_keys.is_empty()
    }

    pub fn list_hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().map(|(_, host)| host)
    }

    /// The slots of the hosts indexed under `key_hash`. The caller checks that each one really
    /// matches.
    pub(crate) fn list_host_slots(&self, key_hash: IndexKeyHash) -> impl Iterator<Item = usize> {
        self.host_index.get(key_hash)
    }

    /// A slot is valid until the next `apply_pending_changes` with pending changes.
    pub(crate) fn get_host(&self, slot: usize) -> &Host {
        &self.hosts[slot]
    }

    /// Why this cluster's hosts cannot be distinguished from another's, if they cannot.
    pub fn get_cluster_ambiguity(&self) -> Option<String> {
        let has_cluster_name = !self.scope.cluster_names.is_empty();
        let list_clusters = |kind| {
            let of_kind = self
                .cluster_object_counts
                .keys()
                .filter(move |(counted_kind, _)| *counted_kind == kind);
            of_kind
                .filter_map(|(_, cluster)| cluster.as_ref())
                .filter(|cluster| !has_cluster_name || self.scope.includes_cluster(cluster))
        };
        let format_clusters = |kind| text::format_list(list_clusters(kind));
        if !has_cluster_name
            && self
                .cluster_object_counts
                .keys()
                .any(|(kind, _)| *kind == Kind::Agent)
        {
            return Some(format!(
                "the inventory has Agents (bound to: {})",
                format_clusters(Kind::Agent)
            ));
        }
        let has_several_clusters = |kind: &Kind| list_clusters(*kind).nth(1).is_some();
        let kind = MULTI_CLUSTER_KINDS.into_iter().find(has_several_clusters)?;
        Some(format!(
            "the inventory's {kind}s belong to several clusters ({})",
            format_clusters(kind)
        ))
    }

    fn find_slot(&self, key: &Key) -> Option<usize> {
        self.links
            .get(IndexKey::Object(key).to_hash())
            .find(|slot| self.records[*slot].key == *key)
    }

    fn list_link_keys(&self, record: &InventoryRecord) -> Vec<IndexKeyHash> {
        let mut index_keys = vec![IndexKey::Object(&record.key)];
        index_keys.extend(record.links.iter().filter_map(|link| match link {
            Link::BootMac(mac) => Some(IndexKey::HostMac(*mac)),
            Link::RenderedData(data) | Link::ClaimPrefix(data) => {
                Some(IndexKey::RenderedData(data))
            }
            Link::TinkerbellMachine(path) => Some(IndexKey::TinkerbellMachine(path)),
            _ => link.get_target().map(IndexKey::Object),
        }));
        match record.get_kind() {
            Kind::Agent => index_keys.extend(record.macs.iter().copied().map(IndexKey::HostMac)),
            Kind::BareMetalHost => index_keys.push(IndexKey::RenderedData(&record.key.name)),
            _ => {}
        }
        if self.has_entries {
            let names = record
                .names
                .iter()
                .map(|(name, _)| name.as_str())
                .chain([&*record.key.name]);
            index_keys.extend(
                names
                    .filter_map(|name| name.split('.').next())
                    .map(IndexKey::HostLabel),
            );
        }
        index_keys.into_iter().map(IndexKey::to_hash).collect()
    }
}

fn build_hosts(records: Vec<Arc<InventoryRecord>>, scope: &Scope) -> Vec<Host> {
    let (entries, objects): (Vec<_>, Vec<_>) = records
        .into_iter()
        .partition(|record| record.get_kind() == Kind::PolicyHost);
    let (groups, successors) = grouping::group_records(&objects);
    let mut hosts: Vec<Host> = groups
        .into_iter()
        .map(|group| Host::new(group, HostStatus::Live))
        .collect();
    for host in &mut hosts {
        host.status = status::compute_status(host, &successors, scope);
    }
    policy_hosts::merge_entries(&mut hosts, entries, scope);
    hosts
}

fn list_host_keys(host: &Host) -> Vec<IndexKeyHash> {
    let objects = host
        .list_records()
        .map(|record| IndexKey::Object(&record.key));
    let names = dedup_evidence(host.list_all_names()).flat_map(|name| {
        name.value
            .get_first_label()
            .map(IndexKey::HostLabel)
            .into_iter()
            .chain([IndexKey::HostName(name.value.as_str())])
    });
    let addresses =
        dedup_evidence(host.list_addresses()).map(|address| IndexKey::HostAddress(*address.value));
    let macs = host.list_macs().map(|(mac, _)| IndexKey::HostMac(mac));
    let object_names = host
        .list_records()
        .map(|record| IndexKey::HostObjectName(&record.key.name));
    let requestors = host
        .list_requestors()
        .flat_map(|requestor| requestor.username)
        .map(IndexKey::HostRequestor);
    let node_refs = host
        .list_records()
        .filter_map(|record| record.node_ref.as_deref())
        .map(IndexKey::HostNodeRef);
    let references = object_names.chain(requestors).chain(node_refs);
    objects
        .chain(names)
        .chain(addresses)
        .chain(macs)
        .chain(references)
        .map(IndexKey::to_hash)
        .collect()
}
