//! The names that a Node, a valid client CSR or a claim has, for the two settings under which a
//! host's possible names cannot be enumerated: DNS, and many trusted domains.

use std::{collections::BTreeSet, ops::Bound};

use super::{Store, TrackingReader};
use crate::{
    inventory::{Host, dedup_evidence},
    model::{admission_record::AdmissionRecord, index::IndexKey, name::Name},
};

/// With more trusted domains, a decision visits the names in use instead of every name variant.
const MAX_ENUMERATED_DOMAINS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct RequestedNames {
    /// Names to test again for the two sets.
    pub dirty: BTreeSet<Name>,
    /// Kept only with many domains.
    in_use: BTreeSet<Name>,
    /// Nodes and claims that match no host by inventory alone. Kept only with DNS, where a PTR name
    /// may match them.
    unmatched: BTreeSet<Name>,
}

/// Returns whether `set` changed.
fn set_membership(set: &mut BTreeSet<Name>, name: &Name, is_member: bool) -> bool {
    if is_member {
        set.insert(name.clone())
    } else {
        set.remove(name)
    }
}

impl Store {
    /// If so, a decision does not look up every Node name that could match its host.
    pub(crate) fn has_many_domains(&self) -> bool {
        self.get_trusted_domains().len() > MAX_ENUMERATED_DOMAINS
    }

    fn tracks_names(&self) -> bool {
        self.uses_dns() || self.has_many_domains()
    }

    pub(super) fn mark_name_dirty(&mut self, name: &Name) {
        if self.tracks_names() {
            self.requested_names.dirty.insert(name.clone());
        }
    }

    pub(super) fn mark_all_names_dirty(&mut self) {
        if self.tracks_names() {
            let claims = self
                .admission_records
                .iter()
                .filter_map(AdmissionRecord::get_claim);
            let csr_names = self.csrs.iter().filter_map(|csr| csr.node.as_ref());
            let names = self
                .nodes
                .keys()
                .chain(claims.map(|claim| &claim.node))
                .chain(csr_names);
            self.requested_names.dirty.extend(names.cloned());
        }
    }

    /// Whether a Node or a claim has `name`.
    fn is_admitted(&self, name: &Name) -> bool {
        self.nodes.contains_key(name) || TrackingReader::new(self).is_claimed(name)
    }

    pub(super) fn update_requested_names(&mut self) {
        let had_unmatched_names = !self.requested_names.unmatched.is_empty();
        let dirty_names = std::mem::take(&mut self.requested_names.dirty);
        for name in &dirty_names {
            let is_in_use = self.has_many_domains()
                && (self.is_admitted(name) || self.csrs.has_valid_client_csr(name));
            if set_membership(&mut self.requested_names.in_use, name, is_in_use) {
                self.changes.extend(
                    name.get_first_label()
                        .map(|label| IndexKey::NameLabel(label).to_hash()),
                );
            }
        }
        // Matching reads `in_use`, and caches its results, so that set must be complete by now.
        for name in &dirty_names {
            let is_unmatched = self.uses_dns()
                && self.is_admitted(name)
                && TrackingReader::new(self)
                    .find_hosts_by_name(name)
                    .is_empty();
            set_membership(&mut self.requested_names.unmatched, name, is_unmatched);
        }
        if had_unmatched_names == self.requested_names.unmatched.is_empty() {
            self.changes.insert(IndexKey::UnmatchedNames.to_hash());
        }
    }
}

impl TrackingReader<'_> {
    pub fn has_unmatched_names(&self) -> bool {
        if !self.store.uses_dns() {
            return false;
        }
        self.record_dependency(IndexKey::UnmatchedNames);
        !self.store.requested_names.unmatched.is_empty()
    }

    /// The name variants of `host`. Those that no Node, valid client CSR or claim has may be
    /// omitted.
    pub(super) fn list_candidate_names(&self, host: &Host) -> BTreeSet<Name> {
        let domains = self.get_trusted_domains();
        if !self.store.has_many_domains() {
            return host.list_name_variants(domains);
        }
        let mut names = host.list_name_variants(&BTreeSet::new());
        for label in
            dedup_evidence(host.list_all_names()).filter_map(|name| name.value.get_first_label())
        {
            self.record_dependency(IndexKey::NameLabel(label));
            let (start, end) = Name::get_qualified_bounds(label);
            let in_use = self
                .store
                .requested_names
                .in_use
                .range::<str, _>((Bound::Included(&*start), Bound::Excluded(&*end)));
            names.extend(
                in_use
                    .filter(|name| name.get_trusted_label(domains).is_some())
                    .cloned(),
            );
        }
        names
    }
}
