//! Caches the searches that visit many hosts. A fleet can share one name (its ramdisk's) or one
//! address (libvirt's bridge), and repeating such a search for each host or CSR would take
//! quadratic time.

use std::{
    collections::HashMap,
    hash::Hash,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{HostSet, TrackingReader, match_rank::LiveMatches};
use crate::{
    inventory::Host,
    model::{
        index::{IndexKey, IndexKeyHash},
        name::Name,
        resource::Key,
    },
};

/// A search that visits no more hosts than this is repeated, which keeps its dependencies exact.
const MAX_UNCACHED_HOSTS: usize = 8;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum HostQuery {
    ActiveByName(Name),
    BestByName(Name),
    ActiveByAddress(IpAddr),
    ForeignByAddress(IpAddr),
    AllByAddress(IpAddr),
}

#[derive(Default)]
pub(super) struct CacheTables {
    host_slots: HashMap<HostQuery, Arc<[usize]>>,
    /// By Node name.
    pub(super) live_matches: HashMap<Name, LiveMatches>,
    /// By host key.
    pub(super) is_active: HashMap<Key, bool>,
}

/// The store clears it whenever a host, a Node or the platform changes.
#[derive(Default)]
pub(super) struct MatchCache(Mutex<CacheTables>);

impl MatchCache {
    pub(super) fn clear(&mut self) {
        *self = Self::default();
    }

    fn lock_tables(&self) -> MutexGuard<'_, CacheTables> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for MatchCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<'a> TrackingReader<'a> {
    /// The hash of `index_key`, if so many hosts have that key that a search should be cached.
    pub(super) fn get_shared_key(&self, index_key: IndexKey) -> Option<IndexKeyHash> {
        let key_hash = index_key.to_hash();
        self.store
            .inventory
            .list_host_slots(key_hash)
            .nth(MAX_UNCACHED_HOSTS)
            .map(|_| key_hash)
    }

    /// Runs `compute` directly if `shared_key` is `None`. Otherwise the result is cached, and
    /// depends on every host and Node.
    pub(super) fn compute_cached<K: Eq + Hash, V: Clone>(
        &self,
        shared_key: Option<IndexKeyHash>,
        get_table: fn(&mut CacheTables) -> &mut HashMap<K, V>,
        cache_key: K,
        compute: impl FnOnce(&Self) -> V,
    ) -> V {
        let Some(shared_key) = shared_key else {
            return compute(self);
        };
        self.record_cached_search(shared_key);
        let cache = &self.store.match_cache;
        if let Some(value) = get_table(&mut cache.lock_tables()).get(&cache_key) {
            return value.clone();
        }
        let value = compute(&Self::new(self.store));
        get_table(&mut cache.lock_tables()).insert(cache_key, value.clone());
        value
    }

    /// The hosts that `search` returns, with their slots.
    pub(super) fn search_hosts(
        &self,
        shared_key: Option<IndexKeyHash>,
        query: HostQuery,
        search: impl FnOnce(&Self) -> Vec<(usize, &'a Host)>,
    ) -> HostSet<'a> {
        let list_slots = |reader: &Self| {
            let mut hosts = search(reader);
            hosts.sort_by_key(|(_, host)| host.get_key());
            hosts.dedup_by_key(|(slot, _)| *slot);
            hosts.into_iter().map(|(slot, _)| slot).collect()
        };
        let slots = self.compute_cached(
            shared_key,
            |tables| &mut tables.host_slots,
            query,
            list_slots,
        );
        HostSet {
            inventory: &self.store.inventory,
            slots,
        }
    }
}
