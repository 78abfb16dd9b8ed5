//! One round of the consistent reads that confirmations need, all sent at once.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, future::join_all};
use rules::model::resource::{Key, Kind};

use crate::{
    approval::confirm::RequiredRead,
    controller::cache::Cache,
    kubernetes::{ApiError, collection::ObjectState},
    version::{CollectionIndex, ListVersions},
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
    let get_source = |index: CollectionIndex| {
        let collection = cache.collections[index].clone();
        let api_version = cache.versions.collections[index].api_version.unwrap_or(collection.get_default_version());
        (collection, api_version)
    };
    let list_reads = join_all(lists.into_iter().map(|index| {
        let (collection, api_version) = get_source(index);
        async move { (index, collection.list_versions(api_version).await) }
    }));
    let object_reads = objects.into_iter().map(|(index, key)| {
        let (collection, api_version) = get_source(index);
        async move {
            let result = collection.read_object(api_version, &key.name).await;
            (key, result)
        }
    });
    let object_reads = futures::stream::iter(object_reads.collect::<Vec<_>>()).buffer_unordered(MAX_CONCURRENT_READS);
    async move {
        let (objects, lists) = futures::join!(object_reads.collect(), list_reads);
        RoundResults { objects, lists }
    }
}
