//! A decision's only access to the store. It records what was read, so the controller knows which
//! changes matter to it.

use std::{cell::RefCell, collections::BTreeSet, ops::RangeInclusive};

use jiff::Timestamp;

use super::{CsrCategory, OPENSHIFT_CONFIG_KINDS, Store};
use crate::{
    inventory::{Host, HostStatus, JoinWindow, Link},
    model::{
        admission_record::{AdmissionRecord, Claim, Revocation, format_record_name},
        csr::Csr,
        index::{IndexKey, IndexKeyHash},
        lookup::{Lookup, LookupResult},
        name::Name,
        node::Node,
        platform::Platform,
        resource::{Key, Kind},
    },
    policy::{Policy, settings::Recovery},
};

pub struct TrackingReader<'a> {
    pub(super) store: &'a Store,
    dependencies: RefCell<Vec<IndexKeyHash>>,
    required_lookups: RefCell<Vec<Lookup>>,
    /// The Node names that were looked up, whether or not such a Node exists.
    node_names: RefCell<Vec<Box<str>>>,
    /// The index keys of the cached searches, whose Node lookups are not in `node_names`.
    shared_keys: RefCell<BTreeSet<IndexKeyHash>>,
    /// The objects of the hosts that were found by their requestor or their `nodeRef`.
    related_keys: RefCell<BTreeSet<Key>>,
}

impl<'a> TrackingReader<'a> {
    /// Every reader depends on `IndexKey::Everything`, which covers the settings and the platform
    /// objects.
    pub fn new(store: &'a Store) -> Self {
        Self {
            store,
            dependencies: RefCell::new(vec![IndexKey::Everything.to_hash()]),
            required_lookups: RefCell::default(),
            node_names: RefCell::default(),
            shared_keys: RefCell::default(),
            related_keys: RefCell::default(),
        }
    }

    /// The dependencies, and the lookups whose results were missing.
    pub fn finish(self) -> (Vec<IndexKeyHash>, Vec<Lookup>) {
        fn into_sorted_set<T: Ord>(items: RefCell<Vec<T>>) -> Vec<T> {
            let mut items = items.into_inner();
            items.sort_unstable();
            items.dedup();
            items
        }
        (
            into_sorted_set(self.dependencies),
            into_sorted_set(self.required_lookups),
        )
    }

    pub(super) fn record_dependency(&self, index_key: IndexKey) -> IndexKeyHash {
        let key_hash = index_key.to_hash();
        self.dependencies.borrow_mut().push(key_hash);
        key_hash
    }

    pub(super) fn record_cached_search(&self, shared_key: IndexKeyHash) {
        self.record_dependency(IndexKey::AnyHostOrNode);
        self.shared_keys.borrow_mut().insert(shared_key);
    }

    pub(super) fn record_related_host(&self, host: &Host) {
        self.related_keys
            .borrow_mut()
            .extend(list_object_keys(host).cloned());
    }

    pub fn get_policy(&self) -> &'a Policy {
        &self.store.settings.policy
    }

    pub fn get_recovery(&self) -> Option<&'a Recovery> {
        self.store.settings.recovery.as_ref()
    }

    /// Whether the command line names the CSR `csr_name`.
    pub fn is_named_csr(&self, csr_name: &str) -> bool {
        self.store.settings.named_csrs.contains(csr_name)
            || self
                .get_recovery()
                .is_some_and(|recovery| recovery.csr_names.contains(csr_name))
    }

    /// Whether the annotations of the Node `name` locate a Machine, and no Machine there has it as
    /// its `nodeRef`.
    pub fn has_unread_machine(&self, name: &Name) -> bool {
        let is_read = |(kind, namespace): &(Kind, Box<str>)| {
            self.list_node_ref_hosts(name)
                .flat_map(Host::list_records)
                .any(|record| {
                    (
                        record.get_kind(),
                        &*record.key.namespace,
                        record.node_ref.as_deref(),
                    ) == (*kind, namespace, Some(name.as_str()))
                })
        };
        self.get_node(name.as_str())
            .is_some_and(|node| !node.machine_locations.iter().all(is_read))
    }

    pub fn uses_dns(&self) -> bool {
        self.store.uses_dns()
    }

    pub fn get_trusted_domains(&self) -> &'a BTreeSet<Name> {
        self.store.get_trusted_domains()
    }

    pub fn get_cluster_ambiguity(&self) -> Option<&'a str> {
        self.store.get_cluster_ambiguity()
    }

    pub fn list_platform_objects(&self) -> impl Iterator<Item = (&'a Key, &'a Platform)> + use<'a> {
        self.store.platform.iter()
    }

    pub fn list_missing_config_kinds(&self) -> Vec<Kind> {
        self.store.list_missing_config_kinds().collect()
    }

    /// The dependency covers a client CSR's validity and claim, and the SANs of any CSR.
    pub fn get_csr(&self, name: &str) -> Option<&'a Csr> {
        self.record_dependency(IndexKey::Csr(name));
        self.store.csrs.get(name)
    }

    pub fn get_join_window(&self, host: &'a Host) -> JoinWindow<'a> {
        JoinWindow::from_host(host, self.get_policy().join_window.0)
    }

    /// The hosts under `index_key`, with their slots. The caller checks that each one really
    /// matches.
    pub(super) fn find_indexed_hosts(
        &self,
        index_key: IndexKey,
    ) -> impl Iterator<Item = (usize, &'a Host)> + use<'a> {
        let inventory = &self.store.inventory;
        inventory
            .list_host_slots(self.record_dependency(index_key))
            .map(|slot| (slot, inventory.get_host(slot)))
    }

    pub fn get_node(&self, name: &str) -> Option<&'a Node> {
        self.record_dependency(IndexKey::Node(name));
        self.node_names.borrow_mut().push(name.into());
        self.store.nodes.get(name).map(|node| &**node)
    }

    /// The objects that a client approval for `host` must confirm with a consistent read: the
    /// objects of that host and of the related ones, those they link to, every Node looked up so
    /// far with its Lease, and OpenShift's configuration.
    pub fn list_evidence_keys(&self, host: &Host) -> BTreeSet<Key> {
        let mut keys = self.related_keys.borrow().clone();
        keys.extend(list_object_keys(host).cloned());
        // Among hosts that share a name, one that is not live competes for it only while it has a
        // Node.
        let shared_keys = self.shared_keys.borrow();
        let slots = shared_keys
            .iter()
            .flat_map(|key_hash| self.store.inventory.list_host_slots(*key_hash));
        let inactive_host_names = slots
            .map(|slot| self.store.inventory.get_host(slot))
            .filter(|host| matches!(host.status, HostStatus::NotLive(_)))
            .flat_map(|host| self.list_candidate_names(host));
        self.node_names
            .borrow_mut()
            .extend(inactive_host_names.map(|name| name.as_str().into()));
        for name in self.node_names.borrow().iter() {
            keys.insert(Key::from_name(Kind::Node, name));
            keys.extend(
                self.store
                    .nodes
                    .contains_key(&**name)
                    .then(|| Key::from_name(Kind::NodeLease, name)),
            );
        }
        keys.extend(OPENSHIFT_CONFIG_KINDS.map(|kind| Key::from_name(kind, "cluster")));
        keys
    }

    pub fn get_admission_record(&self, host: &Host) -> Option<&'a AdmissionRecord> {
        let record_name = format_record_name(&host.format_id());
        self.record_dependency(IndexKey::AdmissionRecord(&record_name));
        self.store.admission_records.get(&record_name)
    }

    /// The revocations of `username` in any host's admission record.
    pub fn find_revocations(
        &self,
        username: &'a str,
    ) -> impl Iterator<Item = &'a Revocation> + use<'a> {
        self.record_dependency(IndexKey::Revocations(username));
        self.store.admission_records.find_revocations(username)
    }

    /// The claims for the Node name `node` in any host's admission record.
    pub fn find_recorded_claims(&self, node: &Name) -> impl Iterator<Item = &'a Claim> + use<'a> {
        self.record_dependency(IndexKey::ClientCsrs(node.as_str()));
        self.store
            .admission_records
            .find_by_node(node)
            .filter_map(AdmissionRecord::get_claim)
    }

    pub fn find_newest_csr(
        &self,
        node: &Name,
        category: CsrCategory,
        times: RangeInclusive<Timestamp>,
    ) -> Option<(Timestamp, &'a Csr)> {
        self.record_dependency(IndexKey::ClientCsrs(node.as_str()));
        self.store.csrs.find_newest(node, category, times)
    }

    /// The result. If it is missing, `lookup` is recorded as required.
    pub fn get_lookup_result(&self, lookup: Lookup) -> Option<&'a LookupResult> {
        self.record_dependency(IndexKey::LookupResult(&lookup));
        let lookup_result = self.store.lookup_results.get(&lookup);
        if lookup_result.is_none() {
            self.required_lookups.borrow_mut().push(lookup);
        }
        lookup_result
    }

    /// Whether an approved CSR or an admission record claims the Node name `name`, in any
    /// installation.
    pub fn is_claimed(&self, name: &Name) -> bool {
        self.find_newest_csr(name, CsrCategory::Claim, Timestamp::MIN..=Timestamp::MAX)
            .is_some()
            || self.find_recorded_claims(name).next().is_some()
    }

    /// The most recently approved client CSR for one of `names`, among those created at or after
    /// `since`.
    pub fn find_latest_approved_csr(&self, names: &[Name], since: Timestamp) -> Option<&'a Csr> {
        let csrs = names.iter().filter_map(|name| {
            self.find_newest_csr(name, CsrCategory::Claim, since..=Timestamp::MAX)
        });
        csrs.max_by_key(|(created_at, csr)| (csr.get_last_update_time(), *created_at, &csr.node))
            .map(|(_, csr)| csr)
    }
}

/// The API objects of `host`, and those that they link to.
fn list_object_keys(host: &Host) -> impl Iterator<Item = &Key> {
    let records = host
        .list_records()
        .filter(|record| record.get_kind() != Kind::PolicyHost);
    records.flat_map(|record| {
        record
            .links
            .iter()
            .filter_map(Link::get_target)
            .chain([&record.key])
    })
}
