//! One round of the consistent reads that confirmations need, all sent at once.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, future::join_all};
use rules::model::resource::{Key, Kind};

use crate::{
    approval::confirm::RequiredRead,
    controller::cache::Cache,
    kubernetes::{
        ApiError, Verb,
        collection::{Collection, ObjectState},
        error::Cause,
    },
    version::{CollectionIndex, ListVersions, ResourceVersion},
};

/// About how many items of a metadata list cost the API server as much as one call for one object.
const LIST_ITEMS_PER_CALL: usize = 25;
const MAX_CONCURRENT_READS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Load {
    /// Each read is made in the cheapest way.
    Light,
    /// Whole collections are listed, so that the CSRs further back in the queue share the reads.
    Burst,
}

pub(in crate::controller) struct RoundResults {
    pub objects: Vec<(Key, Result<ObjectState, ApiError>)>,
    pub lists: Vec<(CollectionIndex, Result<ListVersions, ApiError>)>,
}

impl RoundResults {
    pub(super) fn has_version_decreased(&self) -> bool {
        let object_errors = self
            .objects
            .iter()
            .filter_map(|(_, result)| result.as_ref().err());
        let list_errors = self
            .lists
            .iter()
            .filter_map(|(_, result)| result.as_ref().err());
        object_errors
            .chain(list_errors)
            .any(ApiError::has_version_decreased)
    }
}

/// A collection, as the cache had it when the round started.
struct Source {
    collection: Collection,
    api_version: &'static str,
    latest_version: ResourceVersion,
}

impl Source {
    fn new(cache: &Cache, index: CollectionIndex) -> Self {
        let (collection, cached) = (
            cache.collections[index].clone(),
            &cache.versions.collections[index],
        );
        let api_version = cached
            .api_version
            .unwrap_or(collection.get_default_version());
        Self {
            collection,
            api_version,
            latest_version: cached.latest_version.clone(),
        }
    }

    async fn list_versions(&self) -> Result<ListVersions, ApiError> {
        let list = self.collection.list_versions(self.api_version).await?;
        self.check_order(&list.as_of).map(|()| list)
    }

    async fn read_object(&self, name: &str) -> Result<ObjectState, ApiError> {
        let state = self.collection.read_object(self.api_version, name).await?;
        self.check_order(&state.version.as_of).map(|()| state)
    }

    /// Otherwise objects from before a restore of etcd would seem newer than the read.
    fn check_order(&self, as_of: &ResourceVersion) -> Result<(), ApiError> {
        if *as_of < self.latest_version {
            return Err(self
                .collection
                .build_error(Verb::List, Cause::VersionDecreased));
        }
        Ok(())
    }
}

/// The collections to list, and the objects to fetch.
fn plan_reads(
    required: BTreeSet<RequiredRead>,
    load: Load,
    cache: &Cache,
) -> (BTreeSet<CollectionIndex>, BTreeSet<(CollectionIndex, Key)>) {
    let mut unknown_keys: BTreeMap<CollectionIndex, Vec<Key>> = BTreeMap::new();
    let (mut lists, mut objects) = (BTreeSet::new(), BTreeSet::new());
    for read in required {
        match read {
            RequiredRead::Version(index, key) => unknown_keys.entry(index).or_default().push(key),
            RequiredRead::Object(index, key) => _ = objects.insert((index, key)),
            RequiredRead::List(index) => _ = lists.insert(index),
        }
    }
    for (index, keys) in unknown_keys {
        let cached = &cache.versions.collections[index];
        // Requestors decide how many CSRs there are, and the cache holds only some of the Leases.
        let can_list = !matches!(cached.kind, Kind::Csr | Kind::NodeLease);
        let is_list_cheaper = keys.len() * LIST_ITEMS_PER_CALL >= cached.count_objects();
        if can_list && (load == Load::Burst || is_list_cheaper || lists.contains(&index)) {
            lists.insert(index);
        } else {
            objects.extend(keys.into_iter().map(|key| (index, key)));
        }
    }
    (lists, objects)
}

/// The future borrows nothing.
pub(super) fn read_evidence(
    required: BTreeSet<RequiredRead>,
    load: Load,
    cache: &Cache,
) -> impl Future<Output = RoundResults> + use<> {
    let (lists, objects) = plan_reads(required, load, cache);
    let list_reads = join_all(lists.into_iter().map(|index| {
        let source = Source::new(cache, index);
        async move { (index, source.list_versions().await) }
    }));
    let object_reads = objects.into_iter().map(|(index, key)| {
        let source = Source::new(cache, index);
        async move {
            let result = source.read_object(&key.name).await;
            (key, result)
        }
    });
    let object_reads = futures::stream::iter(object_reads.collect::<Vec<_>>())
        .buffer_unordered(MAX_CONCURRENT_READS);
    async move {
        let (objects, lists) = futures::join!(object_reads.collect(), list_reads);
        RoundResults { objects, lists }
    }
}
