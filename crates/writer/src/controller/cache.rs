//! The store of a live cluster, with the version of every object in it.

use std::cell::RefCell;

use futures::future::try_join_all;
use rules::{
    model::{csr::Csr, resource::Kind},
    policy::settings::Settings,
    store::{ObservedStore, Store},
};

use super::list::{ListOrder, ListSummary};
use crate::{
    kubernetes::{
        ApiError, Clusters,
        backoff::retry_with_backoff,
        collection::{Collection, ObjectState},
    },
    version::{CollectionIndex, CollectionVersions, ListVersions, ResourceVersion, VersionIndex},
};

pub struct Cache {
    pub(super) store: ObservedStore,
    pub(super) versions: VersionIndex,
    /// By [`CollectionIndex`].
    pub(super) collections: Vec<Collection>,
    /// The summaries of the lists from [`Self::load`].
    pub(super) initial_lists: Vec<ListSummary>,
}

/// Where an object's state came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StateSource {
    /// It replaces whatever is cached, because the list's watch delivers every later change.
    List,
    /// A watch event, a read of one object, or the response to a write.
    Update,
}

impl Cache {
    pub(super) fn new(clusters: &Clusters, settings: Settings) -> Self {
        let collections = clusters.list_collections(&settings);
        let build_versions = |collection: &Collection| {
            CollectionVersions::new(collection.kind, &collection.namespace)
        };
        let versions = VersionIndex {
            collections: collections.iter().map(build_versions).collect(),
        };
        let mut store = ObservedStore::new(settings);
        store.set_service_addresses(None);
        Self {
            store,
            versions,
            collections,
            initial_lists: Vec::new(),
        }
    }

    /// Lists the cluster once.
    pub async fn load(
        clusters: &Clusters,
        settings: Settings,
        order: ListOrder,
    ) -> Result<Self, ApiError> {
        let cache = RefCell::new(Self::new(clusters, settings));
        let load_collection = async |(index, collection): (CollectionIndex, Collection)| {
            let apply = async |state| cache.borrow_mut().apply_state(state, StateSource::List);
            let list = retry_with_backoff(async || {
                order.list_collection(index, &collection, &apply).await
            })
            .await?;
            let mut cache = cache.borrow_mut();
            // A list that failed halfway may have left objects that the retry no longer has.
            for state in cache.finish_list(&list) {
                cache.apply_state(state, StateSource::List);
            }
            cache.initial_lists.push(list);
            Ok(())
        };
        let collections = cache
            .borrow()
            .select_collections(|kind| kind != Kind::NodeLease);
        try_join_all(collections.into_iter().map(load_collection)).await?;
        if needs_node_leases(&cache.borrow().store) {
            let collections = cache
                .borrow()
                .select_collections(|kind| kind == Kind::NodeLease);
            try_join_all(collections.into_iter().map(load_collection)).await?;
        }
        let mut cache = cache.into_inner();
        cache.store.apply_pending_changes();
        Ok(cache)
    }

    pub fn get_store(&self) -> &Store {
        &self.store
    }

    pub fn into_store(self) -> Store {
        self.store.into_store()
    }

    pub(super) fn select_collections(
        &self,
        is_selected: impl Fn(Kind) -> bool,
    ) -> Vec<(CollectionIndex, Collection)> {
        self.collections
            .iter()
            .cloned()
            .enumerate()
            .filter(|(_, collection)| is_selected(collection.kind))
            .collect()
    }

    /// Does nothing if the cache has a later state.
    pub(super) fn apply_state(
        &mut self,
        ObjectState {
            key,
            version,
            object,
        }: ObjectState,
        source: StateSource,
    ) {
        let Some(index) = self.versions.find_collection(&key) else {
            return;
        };
        let cached = &mut self.versions.collections[index];

        if source == StateSource::Update && cached.is_newer(&key.name, &version) {
            return;
        }
        cached.set_object(&key.name, version);
        match object {
            Some(object) => self.store.upsert_object(object),
            None => self.store.remove_object(&key),
        }
    }

    /// Returns the deletions to apply.
    pub(super) fn clear_collections(
        &mut self,
        is_selected: impl Fn(Kind) -> bool,
    ) -> Vec<ObjectState> {
        let collections = self
            .versions
            .collections
            .iter_mut()
            .filter(|cached| is_selected(cached.kind));
        let keys = collections.flat_map(|cached| cached.finish_list(&ListVersions::default()));
        keys.map(|key| ObjectState::new_absent(key, ResourceVersion::default()))
            .collect()
    }

    /// Returns the deletions to apply: of the cached objects that `list` lacks.
    pub(super) fn finish_list(&mut self, list: &ListSummary) -> Vec<ObjectState> {
        let cached = &mut self.versions.collections[list.collection_index];
        cached.api_version = list.api_version;

        self.store
            .set_kind_served(cached.kind, list.api_version.is_some());
        let deleted_keys = cached.finish_list(&list.versions).into_iter();
        deleted_keys
            .map(|key| ObjectState::new_absent(key, list.versions.as_of.clone()))
            .collect()
    }
}

/// Only the recovery of an unreachable Node reads its Lease.
fn needs_node_leases(store: &Store) -> bool {
    store
        .get_nodes()
        .values()
        .any(|node| node.get_unreachable_since().is_some())
        && store
            .get_csrs()
            .iter()
            .filter(|csr| csr.is_pending())
            .any(Csr::is_first_client)
}

#[cfg(test)]
mod tests;
