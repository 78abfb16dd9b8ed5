//! All that is known about a cluster. A dump, a list and a watch fill it the same way, so they
//! cannot disagree.

mod address_owner;
mod admission_records;
mod csr_index;
mod egress_ips;
mod fix;
mod host_references;
mod host_selection;
mod host_set;
mod match_cache;
mod match_rank;
mod name_match;
mod node_recovery;
mod nodes;
pub mod object;
mod observed;
mod reader;
mod requested_names;
mod reserved;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use jiff::Timestamp;

pub(crate) use self::host_selection::list_possible_selectors;
pub use self::{
    address_owner::AddressEvidence,
    csr_index::{CsrCategory, CsrIndex},
    egress_ips::EgressAssignment,
    fix::Fix,
    host_set::HostSet,
    observed::ObservedStore,
    reader::TrackingReader,
    reserved::Reservation,
};
use self::{
    admission_records::AdmissionRecords, egress_ips::EgressIps, match_cache::MatchCache,
    node_recovery::NodeRecovery, requested_names::RequestedNames,
};
use crate::{
    inventory::{Host, Inventory, Scope},
    model::{
        admission_record::AdmissionRecord,
        csr::{Csr, RawCsr},
        index::{IndexKey, IndexKeyHash},
        lookup::{Lookup, LookupResult},
        name::Name,
        node::Node,
        platform::Platform,
        resource::{Key, Kind},
    },
    policy::settings::Settings,
    store::object::Object,
};

const OPENSHIFT_CONFIG_KINDS: [Kind; 2] = [Kind::Dns, Kind::Infrastructure];

#[derive(Clone)]
pub struct Store {
    pub settings: Settings,
    inventory: Inventory,
    served_kinds: BTreeSet<Kind>,
    platform: BTreeMap<Key, Platform>,
    lease_renew_times: HashMap<Name, Timestamp>,
    admission_records: AdmissionRecords,
    nodes: BTreeMap<Name, Arc<Node>>,
    /// The name is always present. `None` is the lower bound of a range query.
    nodes_by_address: BTreeSet<(IpAddr, Option<Name>)>,
    /// Each Node as a host of its own, built on first use.
    node_hosts: BTreeMap<Name, OnceLock<Box<Host>>>,
    /// Of the Service `default/kubernetes`. `None` until it is read from a live cluster.
    service_addresses: Option<Vec<IpAddr>>,
    csrs: CsrIndex,
    egress_ips: EgressIps,
    node_recovery: NodeRecovery,
    lookup_results: HashMap<Lookup, LookupResult>,
    requested_names: RequestedNames,
    changes: HashSet<IndexKeyHash>,
    cluster_ambiguity: Option<String>,
    match_cache: MatchCache,
}

impl Store {
    pub fn new(settings: Settings) -> Self {
        let scope = Scope {
            cluster_names: settings.cluster_names.clone(),
            ..Scope::default()
        };
        let mut store = Self {
            inventory: Inventory::new(scope, &settings.policy.hosts),
            settings,
            served_kinds: BTreeSet::new(),
            platform: BTreeMap::new(),
            lease_renew_times: HashMap::new(),
            admission_records: AdmissionRecords::default(),
            nodes: BTreeMap::new(),
            nodes_by_address: BTreeSet::new(),
            node_hosts: BTreeMap::new(),
            service_addresses: Some(Vec::new()),
            csrs: CsrIndex::default(),
            egress_ips: EgressIps::default(),
            node_recovery: NodeRecovery::default(),
            lookup_results: HashMap::new(),
            requested_names: RequestedNames::default(),
            changes: HashSet::new(),
            cluster_ambiguity: None,
            match_cache: MatchCache::default(),
        };
        store.mark_platform_changed();
        store
    }

    pub fn get_inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub fn get_csrs(&self) -> &CsrIndex {
        &self.csrs
    }

    pub fn get_nodes(&self) -> &BTreeMap<Name, Arc<Node>> {
        &self.nodes
    }

    pub fn list_platform_objects(&self) -> impl Iterator<Item = &Platform> {
        self.platform.values()
    }

    pub fn get_trusted_domains(&self) -> &BTreeSet<Name> {
        &self.inventory.get_scope().domains
    }

    /// Why this cluster's hosts cannot be distinguished from another's, if they cannot.
    pub fn get_cluster_ambiguity(&self) -> Option<&str> {
        self.cluster_ambiguity.as_deref()
    }

    pub fn is_openshift(&self) -> bool {
        OPENSHIFT_CONFIG_KINDS
            .iter()
            .any(|kind| self.has_config_object(*kind))
    }

    fn has_config_object(&self, kind: Kind) -> bool {
        self.platform.contains_key(&Key::from_name(kind, "cluster"))
    }

    /// The kinds whose object `cluster` is missing although OpenShift's config API is served.
    pub fn list_missing_config_kinds(&self) -> impl Iterator<Item = Kind> {
        let is_served = OPENSHIFT_CONFIG_KINDS
            .iter()
            .any(|kind| self.served_kinds.contains(kind));
        OPENSHIFT_CONFIG_KINDS
            .into_iter()
            .filter(move |kind| is_served && !self.has_config_object(*kind))
    }

    pub fn get_admission_record(&self, record_name: &str) -> Option<&AdmissionRecord> {
        self.admission_records.get(record_name)
    }

    pub fn uses_dns(&self) -> bool {
        !self.settings.policy.dns_servers.is_empty()
    }

    /// Records whether objects of a kind would be here if they existed.
    pub fn set_kind_served(&mut self, kind: Kind, is_served: bool) {
        if is_served == self.served_kinds.contains(&kind) {
            return;
        }
        _ = if is_served {
            self.served_kinds.insert(kind)
        } else {
            self.served_kinds.remove(&kind)
        };
        let inventory_kinds = self
            .served_kinds
            .iter()
            .copied()
            .filter(|kind| kind.is_inventory())
            .collect();
        self.inventory
            .update_scope(|scope| scope.kinds = inventory_kinds);
        self.changes.insert(IndexKey::Everything.to_hash());
    }

    /// Adds or replaces an object. Call [`Self::apply_pending_changes`] before deciding.
    pub fn upsert_object(&mut self, object: Object) {
        let is_in_scope = |key: &Key| {
            !key.kind.is_inventory() || self.settings.namespaces.contains(&*key.namespace)
        };
        match object {
            Object::Csr(raw) => self.upsert_csr(*raw),
            Object::Node(node) => self.upsert_node(node),
            Object::EgressIp(egress) => self.replace_egress_ip(&egress.name.clone(), Some(egress)),
            Object::ApiService(addresses) => self.set_service_addresses(Some(addresses)),
            Object::NodeLease(lease) => self.set_lease_renew_time(&lease.name, lease.renewed_at),
            Object::AdmissionRecord(record) => {
                self.replace_admission_record(&record.name.clone(), Some(*record));
            }
            Object::InventoryRecord(record) if is_in_scope(&record.key) => {
                self.inventory.upsert_record(*record);
            }
            Object::Platform(key, platform)
                if is_in_scope(&key) && self.platform.get(&key) != Some(&platform) =>
            {
                self.platform.insert(key, *platform);
                self.mark_platform_changed();
            }
            Object::InventoryRecord(_) | Object::Platform(..) => {}
        }
    }

    pub fn remove_object(&mut self, key: &Key) {
        let node_name = || Name::parse_node_name(&key.name).into_iter();
        match key.kind {
            Kind::Csr => {
                if let Some(csr) = self.csrs.remove(&key.name) {
                    self.mark_csr_changed(&csr);
                }
            }
            Kind::Node => node_name().for_each(|name| self.replace_node(&name, None)),
            Kind::NodeLease => node_name().for_each(|name| self.set_lease_renew_time(&name, None)),
            Kind::AdmissionRecord => self.replace_admission_record(&key.name, None),
            Kind::EgressIp => self.replace_egress_ip(&key.name, None),
            // The API server recreates its Service with the same addresses.
            Kind::Service => {}
            Kind::Dns | Kind::Infrastructure | Kind::ClusterApiCluster => {
                if self.platform.remove(key).is_some() {
                    self.mark_platform_changed();
                }
            }
            _ => self.inventory.remove_record(key),
        }
    }

    /// The objects of one kind in one namespace.
    pub fn list_keys(&self, kind: Kind, namespace: &str) -> Vec<Key> {
        let key = |name: &str| Key::from_name(kind, name);
        match kind {
            Kind::Csr => self.csrs.iter().map(|csr| key(&csr.name)).collect(),
            Kind::Node => self.nodes.keys().map(|name| key(name.as_str())).collect(),
            Kind::EgressIp => self
                .egress_ips
                .by_name
                .keys()
                .map(|name| key(name))
                .collect(),
            Kind::NodeLease => self
                .lease_renew_times
                .keys()
                .map(|name| key(name.as_str()))
                .collect(),
            Kind::AdmissionRecord => self
                .admission_records
                .iter()
                .map(|record| key(&record.name))
                .collect(),
            _ => {
                let keys = self.inventory.list_keys().chain(self.platform.keys());
                keys.filter(|key| key.kind == kind && *key.namespace == *namespace)
                    .cloned()
                    .collect()
            }
        }
    }

    pub fn set_lookup_result(&mut self, lookup: &Lookup, mut lookup_result: Option<LookupResult>) {
        lookup_result.iter_mut().for_each(LookupResult::sort);
        if self.lookup_results.get(lookup) != lookup_result.as_ref() {
            self.changes
                .insert(IndexKey::LookupResult(lookup).to_hash());
            match lookup_result {
                Some(lookup_result) => self.lookup_results.insert(lookup.clone(), lookup_result),
                None => self.lookup_results.remove(lookup),
            };
        }
    }

    /// Brings the hosts up to date, and returns the index keys of all that changed since the last
    /// call.
    pub fn apply_pending_changes(&mut self) -> HashSet<IndexKeyHash> {
        if self.inventory.has_pending_changes() {
            self.match_cache.clear();
        }
        let domains = self.uses_dns().then(|| self.get_trusted_domains().clone());
        let (changes, dirty_names) = (&mut self.changes, &mut self.requested_names.dirty);
        // Every decision depends on that key, so after the first list the keys of all hosts would
        // add nothing.
        let has_everything_changed = changes.contains(&IndexKey::Everything.to_hash());
        self.inventory.apply_pending_changes(|host, key_hashes| {
            if !has_everything_changed {
                changes.extend(key_hashes);
            }
            changes.insert(IndexKey::AnyHostOrNode.to_hash());
            dirty_names.extend(
                domains
                    .iter()
                    .flat_map(|domains| host.list_name_variants(domains)),
            );
        });
        let ambiguity = self.inventory.get_cluster_ambiguity();
        if ambiguity != self.cluster_ambiguity {
            self.cluster_ambiguity = ambiguity;
            self.changes.insert(IndexKey::Everything.to_hash());
        }
        self.update_requested_names();
        std::mem::take(&mut self.changes)
    }

    fn upsert_csr(&mut self, mut raw: RawCsr) {
        let csr_type = self.settings.policy.classify_csr(&raw.spec);
        raw.spec.truncate_fields();
        if self
            .csrs
            .get(&raw.name)
            .is_some_and(|stored| stored.spec == raw.spec && !raw.spec.uid.is_empty())
        {
            // The same CSR, so its signature is not verified again.
            return self.update_csr(&raw.name, |csr| {
                // A terminal CSR never becomes pending: that is a watch lagging behind our own
                // write.
                if raw.status != csr.status
                    && (raw.status.terminal_condition.is_some() || csr.is_pending())
                {
                    csr.status = raw.status;
                }
            });
        }
        self.remove_object(&Key::new(Kind::Csr, "", &raw.name));
        let limits = &self.settings.policy.limits;
        let mut csr = Csr::new(raw, csr_type);
        csr.is_within_limits = csr.node.iter().all(|name| limits.allows_name(name))
            && limits.allows_lifetime(csr.spec.lifetime_seconds);
        self.mark_csr_changed(&csr);
        self.insert_csr(csr);
    }

    fn update_csr(&mut self, name: &str, update: impl FnOnce(&mut Csr)) {
        let Some(mut csr) = self.csrs.remove(name) else {
            return;
        };
        let get_claim_state = |csr: &Csr| (csr.is_valid_for_requestor(), csr.get_claim_time());
        let previous_state = get_claim_state(&csr);
        update(&mut csr);
        if previous_state != get_claim_state(&csr) {
            self.record_client_approval(&csr);
            self.changes.insert(IndexKey::Csr(&csr.name).to_hash());
            self.mark_sibling_csrs_changed(csr.node.as_ref());
        }
        self.insert_csr(csr);
    }

    fn insert_csr(&mut self, csr: Csr) {
        if let Some(superseded_name) = self.csrs.insert(csr) {
            self.changes
                .insert(IndexKey::Csr(&superseded_name).to_hash());
        }
    }

    fn mark_csr_changed(&mut self, csr: &Csr) {
        if csr.is_valid_for_requestor() || csr.get_claim_time().is_some() {
            self.changes.insert(IndexKey::Csr(&csr.name).to_hash());
            self.mark_sibling_csrs_changed(csr.node.as_ref());
        }
    }

    fn mark_sibling_csrs_changed(&mut self, node: Option<&Name>) {
        if let Some(node) = node {
            self.changes
                .insert(IndexKey::ClientCsrs(node.as_str()).to_hash());
            self.mark_name_dirty(node);
        }
    }

    fn replace_admission_record(&mut self, record_name: &str, record: Option<AdmissionRecord>) {
        let previous = self.admission_records.remove(record_name);
        if previous
            .as_ref()
            .map(|record| (&record.claim, &record.revocation))
            != record
                .as_ref()
                .map(|record| (&record.claim, &record.revocation))
        {
            self.changes
                .insert(IndexKey::AdmissionRecord(record_name).to_hash());
            let revocations = previous
                .iter()
                .chain(&record)
                .filter_map(AdmissionRecord::get_revocation);
            self.changes.extend(
                revocations
                    .map(|revocation| IndexKey::Revocations(&revocation.requestor).to_hash()),
            );
            for claim in previous
                .iter()
                .chain(&record)
                .filter_map(AdmissionRecord::get_claim)
            {
                self.mark_sibling_csrs_changed(Some(&claim.node));
            }
        }
        record
            .into_iter()
            .for_each(|record| self.admission_records.insert(record));
    }

    fn mark_platform_changed(&mut self) {
        self.match_cache.clear();
        let base_domains = self
            .list_platform_objects()
            .filter_map(|platform| platform.base_domain.clone());
        let domains: BTreeSet<Name> = base_domains
            .chain(
                self.settings
                    .policy
                    .domains
                    .iter()
                    .map(|domain| domain.0.clone()),
            )
            .collect();
        self.inventory.update_scope(|scope| scope.domains = domains);
        self.changes.insert(IndexKey::Everything.to_hash());
        self.mark_all_names_dirty();
    }
}
