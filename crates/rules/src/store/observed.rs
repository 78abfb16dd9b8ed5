//! A store that holds only what was read from a cluster.

use std::{collections::HashSet, net::IpAddr, ops::Deref};

use super::{Store, object::Object};
use crate::{
    model::{
        index::IndexKeyHash,
        lookup::{Lookup, LookupResult},
        resource::{Key, Kind},
    },
    policy::settings::Settings,
};

/// The only store that yields an `Approved`. It starts empty and gives no mutable access to its
/// [`Store`], so no fix can be applied to it. The writer builds its own, and accepts no other.
///
/// ```compile_fail,E0596
/// # use metal_csr_approver_rules::store::{Fix, ObservedStore};
/// fn simulate(store: &mut ObservedStore, fix: &Fix) {
///     store.apply_fix(fix);
/// }
/// ```
pub struct ObservedStore(Store);

/// Each method does what the one of [`Store`] does.
impl ObservedStore {
    pub fn new(settings: Settings) -> Self {
        Self(Store::new(settings))
    }

    /// Keeps what `previous` remembers about a recovery, when a run changes its settings.
    pub fn inherit_node_recovery(&mut self, previous: &Self) {
        self.0.node_recovery = previous.0.node_recovery.clone();
    }

    pub fn into_store(self) -> Store {
        self.0
    }

    pub fn upsert_object(&mut self, object: Object) {
        self.0.upsert_object(object);
    }

    pub fn remove_object(&mut self, key: &Key) {
        self.0.remove_object(key);
    }

    pub fn set_kind_served(&mut self, kind: Kind, is_served: bool) {
        self.0.set_kind_served(kind, is_served);
    }

    pub fn set_service_addresses(&mut self, addresses: Option<Vec<IpAddr>>) {
        self.0.set_service_addresses(addresses);
    }

    pub fn set_lookup_result(&mut self, lookup: &Lookup, lookup_result: Option<LookupResult>) {
        self.0.set_lookup_result(lookup, lookup_result);
    }

    pub fn apply_pending_changes(&mut self) -> HashSet<IndexKeyHash> {
        self.0.apply_pending_changes()
    }
}

impl Deref for ObservedStore {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.0
    }
}
