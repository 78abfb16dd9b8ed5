//! Step 1 of a client approval: confirms the evidence with consistent reads.
//!
//! Watches are not ordered among themselves, and one can fall behind without an error, as when etcd restarts. So an
//! object is evidence only if a read that started after the CSR was created returned the version that the cache holds.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use futures::{StreamExt, future::join_all};
use rules::model::resource::{Key, Kind};
use tokio::time::Instant;

use super::{
    cache::{CollectionIndex, ObjectRead, VersionIndex},
    list::{ListSummary, VersionsByNameHash, hash_name},
};
use crate::kubernetes::{
    ApiError,
    collection::{ObjectState, VersionHash, VersionsByName},
};

/// How long a finished read confirms anything, so that a long backlog is confirmed again as it drains.
const CONFIRMATION_TTL: Duration = Duration::from_secs(10);
/// About how many items of a metadata list cost the API server as much as one call for one object.
const LIST_ITEMS_PER_CALL: usize = 25;
const MAX_CONCURRENT_READS: usize = 16;

/// Counts rounds of reads. A round has the epoch that it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Epoch(i64);

impl Epoch {
    /// Of the CSRs that existed before any other kind was listed. Those lists have the default epoch.
    pub(super) const INITIAL_CSR_LIST: Self = Self(-1);
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RequiredRead {
    /// The object's version is unknown, so a metadata list will do.
    Version(CollectionIndex, Key),
    /// The object differs from the cache, so it must be fetched.
    Object(CollectionIndex, Key),
    List(CollectionIndex),
}

struct Observation<T> {
    epoch: Epoch,
    finished_at: Instant,
    result: Result<T, ApiError>,
}

struct ListedVersions {
    versions: VersionsByNameHash,
    /// Listed objects that the cache lacked or had in another version. Any of them could count against any CSR.
    differing_keys: Vec<Key>,
}

/// The results of one round of reads.
pub(super) struct Round {
    pub epoch: Epoch,
    objects: Vec<(ObjectRead, Result<(), ApiError>)>,
    lists: Vec<(CollectionIndex, Result<VersionsByName, ApiError>)>,
}

#[derive(Default)]
pub(super) struct Confirmations {
    epoch: Epoch,
    objects: HashMap<Key, Observation<Option<VersionHash>>>,
    lists: BTreeMap<CollectionIndex, Observation<ListedVersions>>,
}

impl<T> Observation<T> {
    fn is_fresh(&self) -> bool {
        self.finished_at.elapsed() < CONFIRMATION_TTL
    }

    fn is_valid_for(&self, seen_epoch: Epoch) -> bool {
        self.epoch > seen_epoch && self.is_fresh()
    }
}

impl Confirmations {
    pub(super) fn get_epoch(&self) -> Epoch {
        self.epoch
    }

    /// Records a list that the cache has just applied, so that none of its objects differs.
    pub(super) fn record_list(
        &mut self,
        ListSummary { collection_index, api_version, versions, finished_at, .. }: ListSummary,
    ) {
        if api_version.is_some() {
            let result = Ok(ListedVersions { versions, differing_keys: Vec::new() });
            self.lists.entry(collection_index).or_insert(Observation { epoch: Epoch::default(), finished_at, result });
        }
    }

    /// The reads that are still needed to confirm `keys` for a CSR seen in `seen_epoch`. Empty means confirmed.
    /// The cache must also have every object of `complete_kinds`, and the current version of those in the inventory.
    pub(super) fn list_required_reads(
        &self,
        keys: &BTreeSet<Key>,
        complete_kinds: &[Kind],
        seen_epoch: Epoch,
        versions: &VersionIndex,
    ) -> Result<Vec<RequiredRead>, ApiError> {
        let get_list = |index| self.lists.get(&index).filter(|list| list.is_valid_for(seen_epoch));
        let get_object = |key| self.objects.get(key).filter(|read| read.is_valid_for(seen_epoch));
        let mut indexes: BTreeSet<_> = versions.list_served_collections(complete_kinds).collect();
        let unlisted = indexes.iter().copied().filter(|index| get_list(*index).is_none());
        let mut required: Vec<_> = unlisted.map(RequiredRead::List).collect();
        for key in keys {
            let Some(index) = versions.find_collection(key) else { continue };
            let cached = versions.get_collection(index);
            if cached.api_version.is_none() {
                continue;
            }
            indexes.insert(index);
            let read_version = match (get_object(key), get_list(index)) {
                (None, None) => {
                    required.push(RequiredRead::Version(index, key.clone()));
                    continue;
                }
                (Some(read), None) => read.result.clone()?,
                (Some(read), Some(list)) if read.epoch >= list.epoch => read.result.clone()?,
                (_, Some(list)) => {
                    list.result.as_ref().map_err(Clone::clone)?.versions.get(&hash_name(&key.name)).copied()
                }
            };
            if read_version != cached.get_version(&key.name) {
                required.push(RequiredRead::Object(index, key.clone()));
            }
        }
        for index in indexes {
            let Some(list) = get_list(index) else { continue };
            let (listed, cached) = (list.result.as_ref().map_err(Clone::clone)?, versions.get_collection(index));
            for key in &listed.differing_keys {
                let cached_version = cached.get_version(&key.name);
                // A Node changes with every heartbeat, and only its name matters here.
                let needs_version = key.kind.is_inventory() && complete_kinds.contains(&key.kind);
                let is_cached = cached_version.is_some() && !needs_version
                    || cached_version.as_ref() == listed.versions.get(&hash_name(&key.name));
                // The object may have changed or been deleted since the list. The cache may have discarded the read.
                let read = get_object(key).filter(|read| !is_cached && read.epoch >= list.epoch);
                let read_version = read.map(|read| read.result.clone()).transpose()?;
                if !is_cached && read_version.is_none_or(|version| version.is_some() && version != cached_version) {
                    required.push(RequiredRead::Object(index, key.clone()));
                }
            }
        }
        Ok(required)
    }

    /// Starts a new epoch, and returns the future that makes the reads. With `is_burst`, every collection is listed,
    /// so that CSRs further back in the queue share the reads.
    pub(super) fn start_round(
        &mut self,
        required: &BTreeSet<RequiredRead>,
        is_burst: bool,
        versions: &mut VersionIndex,
    ) -> impl Future<Output = Round> + use<> {
        self.epoch.0 += 1;
        let mut unknown_keys: BTreeMap<CollectionIndex, Vec<&Key>> = BTreeMap::new();
        let (mut list_indexes, mut object_keys) = (BTreeSet::new(), BTreeSet::new());
        for read in required {
            match read {
                RequiredRead::Version(index, key) => unknown_keys.entry(*index).or_default().push(key),
                RequiredRead::Object(index, key) => _ = object_keys.insert((*index, key)),
                RequiredRead::List(index) => _ = list_indexes.insert(*index),
            }
        }
        for (index, keys) in unknown_keys {
            let cached = versions.get_collection(index);
            let is_list_cheaper = is_burst || keys.len() * LIST_ITEMS_PER_CALL >= cached.count_objects();
            // Requesters decide how many CSRs there are, and the cache holds only some of the Leases.
            if (is_list_cheaper || list_indexes.contains(&index))
                && !matches!(cached.collection.kind, Kind::Csr | Kind::NodeLease)
            {
                list_indexes.insert(index);
            } else {
                object_keys.extend(keys.into_iter().map(|key| (index, key)));
            }
        }
        let get_source = |versions: &VersionIndex, index| {
            let cached = versions.get_collection(index);
            (cached.collection.clone(), cached.api_version.unwrap_or(cached.collection.get_default_version()))
        };
        let list_reads = join_all(list_indexes.into_iter().map(|index| {
            let (collection, api_version) = get_source(versions, index);
            async move { (index, collection.list_versions(api_version).await) }
        }));
        let object_reads = object_keys.into_iter().map(|(index, key)| {
            let ((collection, api_version), mut read) = (get_source(versions, index), versions.start_read(key.clone()));
            async move {
                let result =
                    collection.read_object(api_version, &read.key.name).await.map(|state| read.state = Some(state));
                (read, result)
            }
        });
        let object_reads =
            futures::stream::iter(object_reads.collect::<Vec<_>>()).buffer_unordered(MAX_CONCURRENT_READS);
        let epoch = self.epoch;
        async move {
            let (objects, lists) = futures::join!(object_reads.collect(), list_reads);
            Round { epoch, objects, lists }
        }
    }

    /// Records the results of `round`, and returns the objects to apply to the cache.
    pub(super) fn finish_round(&mut self, round: Round, versions: &mut VersionIndex) -> Vec<ObjectState> {
        let (epoch, finished_at) = (round.epoch, Instant::now());
        self.objects.retain(|_, read| read.is_fresh());
        self.lists.retain(|_, list| list.is_fresh());
        for (index, result) in round.lists {
            let cached = versions.get_collection(index);
            let result = result.map(|by_name| {
                let differing = by_name.iter().filter(|(name, version)| cached.get_version(name) != Some(**version));
                let differing_keys = differing
                    .map(|(name, _)| Key::new(cached.collection.kind, &cached.collection.namespace, name))
                    .collect();
                ListedVersions {
                    versions: by_name.iter().map(|(name, version)| (hash_name(name), *version)).collect(),
                    differing_keys,
                }
            });
            if self.lists.get(&index).is_none_or(|newer| newer.epoch < epoch) {
                self.lists.insert(index, Observation { epoch, finished_at, result });
            }
        }
        let mut states = Vec::new();
        for (read, result) in round.objects {
            if self.objects.get(&read.key).is_none_or(|newer| newer.epoch < epoch) {
                let result = result.map(|()| read.state.as_ref().and_then(|state| state.version));
                self.objects.insert(read.key.clone(), Observation { epoch, finished_at, result });
            }
            states.extend(versions.finish_read(read));
        }
        states
    }
}

#[cfg(test)]
mod tests;
