//! The lifetime of lookup results: fetched when a decision needs them, refreshed while a pending
//! CSR depends on them, and then evicted, so that a stale result never approves anything.

use std::{collections::HashSet, time::Duration};

use futures::StreamExt;
use rules::{
    model::{
        index::{IndexKey, IndexKeyHash, hash_value},
        lookup::{Lookup, LookupResult},
    },
    store::{ObservedStore, Store},
};
use tokio::{task::JoinSet, time::Instant};
use tokio_util::time::DelayQueue;

use super::lookup::Lookups;

const LOOKUP_TTL: Duration = Duration::from_secs(10);
/// A kubelet sends a new CSR this often, and a new CSR always gets a fresh result.
const MAX_SWEEP_INTERVAL: Duration = Duration::from_mins(15);

pub(super) enum LookupEvent {
    Fetched(Lookup, LookupResult),
    RefreshDue(Lookup),
}

pub(super) struct LookupCache {
    lookups: Lookups,
    /// Being fetched, or fetched and not yet due for a refresh.
    tracked: HashSet<Lookup>,
    fetches: JoinSet<(Lookup, LookupResult)>,
    refreshes: DelayQueue<Lookup>,
    /// The result of [`Lookup::AllPtrRecords`] that is in the store.
    sweep: Option<Sweep>,
}

/// A sweep queries every host, and one CSR with an unknown name depends on it for a day. So it is
/// refreshed less often the longer its result stays the same, and past its TTL it is evicted as
/// soon as a decision reads it.
struct Sweep {
    result_hash: u64,
    changed_at: Instant,
    expires_at: Instant,
    refresh_key: Option<tokio_util::time::delay_queue::Key>,
}

fn get_index_key(lookup: &Lookup) -> IndexKeyHash {
    IndexKey::LookupResult(lookup).to_hash()
}

impl LookupCache {
    pub(super) fn new(lookups: Lookups) -> Self {
        Self {
            lookups,
            tracked: HashSet::new(),
            fetches: JoinSet::new(),
            refreshes: DelayQueue::new(),
            sweep: None,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.fetches.is_empty()
    }

    pub(super) fn start_fetches(&mut self, store: &Store, lookups: Vec<Lookup>) {
        for lookup in lookups
            .into_iter()
            .filter(|lookup| self.tracked.insert(lookup.clone()))
        {
            let result = self.lookups.fetch_result(store, &lookup);
            self.fetches.spawn(async move { (lookup, result.await) });
        }
    }

    /// Waits for ever if nothing is tracked. Safe to cancel.
    pub(super) async fn wait_for_event(&mut self) -> LookupEvent {
        tokio::select! {
            biased;
            Some(joined) = self.fetches.join_next() => {
                let (lookup, result) = joined.expect("a lookup does not panic");
                LookupEvent::Fetched(lookup, result)
            }
            Some(due) = self.refreshes.next() => LookupEvent::RefreshDue(due.into_inner()),
            else => std::future::pending().await,
        }
    }

    /// A result that is due is refreshed if it `has_dependents`, and evicted otherwise.
    pub(super) fn apply_event(
        &mut self,
        event: LookupEvent,
        store: &mut ObservedStore,
        has_dependents: impl Fn(IndexKeyHash) -> bool,
    ) {
        match event {
            LookupEvent::Fetched(lookup, result) => {
                self.schedule_refresh(&lookup, &result);
                store.set_lookup_result(&lookup, Some(result));
            }
            LookupEvent::RefreshDue(lookup) => {
                self.tracked.remove(&lookup);
                let is_sweep = lookup == Lookup::AllPtrRecords;
                if is_sweep && let Some(sweep) = &mut self.sweep {
                    sweep.refresh_key = None;
                }
                if has_dependents(get_index_key(&lookup)) {
                    self.start_fetches(store, vec![lookup]);
                } else {
                    if is_sweep {
                        self.sweep = None;
                    }
                    store.set_lookup_result(&lookup, None);
                }
            }
        }
    }

    fn schedule_refresh(&mut self, lookup: &Lookup, result: &LookupResult) {
        if *lookup != Lookup::AllPtrRecords {
            self.refreshes.insert(lookup.clone(), LOOKUP_TTL);
            return;
        }
        // The sum does not depend on the order of the records.
        let result_hash = result
            .ptr_records
            .iter()
            .map(hash_value)
            .fold(hash_value(&result.error.is_some()), u64::wrapping_add);
        let unchanged = self
            .sweep
            .as_ref()
            .filter(|sweep| sweep.result_hash == result_hash);
        let changed_at = unchanged.map_or_else(Instant::now, |sweep| sweep.changed_at);
        let delay = (changed_at.elapsed() / 2).clamp(LOOKUP_TTL, MAX_SWEEP_INTERVAL);
        let refresh_key = Some(self.refreshes.insert(lookup.clone(), delay));
        self.sweep = Some(Sweep {
            result_hash,
            changed_at,
            expires_at: Instant::now() + LOOKUP_TTL,
            refresh_key,
        });
    }

    /// Whether a decision with these `dependencies` read a result that is past its TTL.
    pub(super) fn is_any_expired(&self, dependencies: &[IndexKeyHash]) -> bool {
        self.sweep
            .as_ref()
            .is_some_and(|sweep| sweep.expires_at <= Instant::now())
            && dependencies.contains(&get_index_key(&Lookup::AllPtrRecords))
    }

    pub(super) fn evict_expired(&mut self, store: &mut ObservedStore) {
        let Some(sweep) = self.sweep.take() else {
            return;
        };
        // Without a key, the refresh is already in flight.
        if let Some(key) = sweep.refresh_key {
            self.refreshes.remove(&key);
            self.tracked.remove(&Lookup::AllPtrRecords);
        }
        store.set_lookup_result(&Lookup::AllPtrRecords, None);
    }
}
