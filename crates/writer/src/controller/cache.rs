//! The store of a live cluster, with the version of every object in it.
//!
//! Objects arrive from watches, and ahead of them from reads and write responses. resourceVersions are opaque, so a
//! read is applied only if nothing else has reported that object since the read started. The cached state is then
//! older than the read. A lagging watch may later put an older state back, but it then delivers the newer one too.

use std::{cell::RefCell, collections::HashMap};

use futures::future::try_join_all;
use rules::{
    model::{
        csr::CsrType,
        index::hash_value,
        resource::{Key, Kind},
    },
    policy::settings::Settings,
    store::Store,
};

use super::list::{ListOrder, ListSummary, VersionsByNameHash, hash_name};
use crate::kubernetes::{
    ApiError, Clusters,
    backoff::retry_with_backoff,
    collection::{Collection, ObjectState, VersionHash},
};

/// An index into the cache's collections.
pub(super) type CollectionIndex = usize;

pub struct Cache {
    pub store: Store,
    pub(super) versions: VersionIndex,
    /// The summaries of the lists from [`Self::load`].
    pub(super) initial_lists: Vec<ListSummary>,
}

pub(super) struct VersionIndex {
    collections: Vec<CachedCollection>,
    /// Counts the changes applied to the cache.
    sequence: u64,
    /// By the hash of the key that is being read.
    open_reads: HashMap<u64, OpenReads>,
}

pub(super) struct CachedCollection {
    pub collection: Collection,
    /// `None` while the kind is not served.
    pub api_version: Option<&'static str>,
    versions: VersionsByNameHash,
    /// The `sequence` at the end of the last list.
    listed_sequence: u64,
}

#[derive(Default)]
struct OpenReads {
    count: usize,
    /// The `sequence` of the object's last change.
    changed_sequence: u64,
}

/// A read or write of one object. Each must be passed to [`VersionIndex::finish_read`].
pub(super) struct ObjectRead {
    pub key: Key,
    /// The response, if there was one.
    pub state: Option<ObjectState>,
    started_sequence: u64,
}

impl Cache {
    pub(super) fn new(clusters: &Clusters, settings: Settings) -> Self {
        let build_entry = |collection: Collection| CachedCollection {
            api_version: collection.kind.is_built_in().then(|| collection.get_default_version()),
            collection,
            versions: HashMap::new(),
            listed_sequence: 0,
        };
        let collections = clusters.list_collections(&settings).into_iter().map(build_entry).collect();
        let mut store = Store::new(settings);
        store.set_service_addresses(None);
        Self {
            store,
            versions: VersionIndex { collections, sequence: 0, open_reads: HashMap::new() },
            initial_lists: Vec::new(),
        }
    }

    /// Lists the cluster once.
    pub async fn load(clusters: &Clusters, settings: Settings, order: ListOrder) -> Result<Self, ApiError> {
        let cache = RefCell::new(Self::new(clusters, settings));
        let load_collection = async |(index, collection): (CollectionIndex, Collection)| {
            let apply = async |state| cache.borrow_mut().apply_state(state);
            let (list, _) =
                retry_with_backoff(async || order.list_collection(index, &collection, &apply).await).await?;
            let mut cache = cache.borrow_mut();
            // A list that failed halfway may have left objects that the retry no longer has.
            cache.finish_list(&list).into_iter().for_each(|key| cache.apply_state(ObjectState::new_absent(key)));
            cache.initial_lists.push(list);
            Ok(())
        };
        let collections = cache.borrow().versions.list_watched_collections();
        try_join_all(collections.into_iter().map(load_collection)).await?;
        let load_unwatched = async |kind| {
            let index = cache.borrow().versions.find_collection(&Key::from_name(kind, ""));
            try_join_all(index.map(|index| load_collection((index, clusters.get_collection(kind))))).await
        };
        if needs_node_leases(&cache.borrow().store) {
            load_unwatched(Kind::NodeLease).await?;
        }
        let mut cache = cache.into_inner();
        cache.store.apply_pending_changes();
        Ok(cache)
    }

    pub(super) fn apply_state(&mut self, ObjectState { key, version, object }: ObjectState) {
        self.versions.set_version(&key, version);
        match object {
            Some(object) => self.store.upsert_object(object),
            None => self.store.remove_object(&key),
        }
    }

    /// Returns the cached objects that `list` lacks: they were deleted while nothing watched them.
    pub(super) fn finish_list(&mut self, list: &ListSummary) -> Vec<Key> {
        self.versions.sequence += 1;
        let entry = &mut self.versions.collections[list.collection_index];
        (entry.api_version, entry.listed_sequence) = (list.api_version, self.versions.sequence);
        entry.versions.retain(|name_hash, _| list.versions.contains_key(name_hash));
        let Collection { kind, namespace, .. } = &entry.collection;
        self.store.set_kind_served(*kind, list.api_version.is_some());
        let mut keys = self.store.list_keys(*kind, namespace);
        keys.retain(|key| !list.versions.contains_key(&hash_name(&key.name)));
        keys
    }
}

/// Only the recovery of an unreachable Node reads its Lease.
fn needs_node_leases(store: &Store) -> bool {
    store.get_nodes().values().any(|node| node.get_unreachable_since().is_some())
        && store.get_csrs().iter().any(|csr| {
            csr.is_pending() && !matches!(csr.csr_type, CsrType::Serving | CsrType::Other | CsrType::Renewal)
        })
}

impl CachedCollection {
    pub(super) fn get_version(&self, name: &str) -> Option<VersionHash> {
        self.versions.get(&hash_name(name)).copied()
    }

    pub(super) fn count_objects(&self) -> usize {
        self.versions.len()
    }
}

impl VersionIndex {
    /// All but the Node Leases, which change every 10 seconds per Node. Only a recovery reads those.
    pub(super) fn list_watched_collections(&self) -> Vec<(CollectionIndex, Collection)> {
        let collections = self.collections.iter().map(|entry| entry.collection.clone()).enumerate();
        collections.filter(|(_, collection)| collection.kind != Kind::NodeLease).collect()
    }

    /// `None` if `key` is outside the namespaces that are read.
    pub(super) fn find_collection(&self, key: &Key) -> Option<CollectionIndex> {
        self.collections
            .iter()
            .position(|entry| entry.collection.kind == key.kind && *entry.collection.namespace == *key.namespace)
    }

    pub(super) fn list_served_collections(&self, kinds: &[Kind]) -> impl Iterator<Item = CollectionIndex> {
        let is_selected =
            |entry: &CachedCollection| entry.api_version.is_some() && kinds.contains(&entry.collection.kind);
        self.collections.iter().enumerate().filter(move |(_, entry)| is_selected(entry)).map(|(index, _)| index)
    }

    pub(super) fn get_collection(&self, index: CollectionIndex) -> &CachedCollection {
        &self.collections[index]
    }

    fn set_version(&mut self, key: &Key, version: Option<VersionHash>) {
        self.sequence += 1;
        if let Some(reads) = self.open_reads.get_mut(&hash_value(key)) {
            reads.changed_sequence = self.sequence;
        }
        let Some(index) = self.find_collection(key) else { return };
        match version {
            Some(version) => self.collections[index].versions.insert(hash_name(&key.name), version),
            None => self.collections[index].versions.remove(&hash_name(&key.name)),
        };
    }

    /// Call it before sending the request.
    pub(super) fn start_read(&mut self, key: Key) -> ObjectRead {
        self.open_reads.entry(hash_value(&key)).or_default().count += 1;
        ObjectRead { key, state: None, started_sequence: self.sequence }
    }

    /// Returns the state that `read` got, unless the cache may hold a newer one.
    pub(super) fn finish_read(&mut self, read: ObjectRead) -> Option<ObjectState> {
        let key_hash = hash_value(&read.key);
        let OpenReads { count, changed_sequence } = self.open_reads.remove(&key_hash)?;
        if count > 1 {
            self.open_reads.insert(key_hash, OpenReads { count: count - 1, changed_sequence });
        }
        let listed_sequence = self.collections[self.find_collection(&read.key)?].listed_sequence;
        read.state.filter(|_| changed_sequence.max(listed_sequence) <= read.started_sequence)
    }
}
