//! The CSRs, by object name and by requested Node name, with a bound on the SANs that stay in
//! memory.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::RangeInclusive,
    sync::Arc,
};

use compact_str::CompactString;
use jiff::Timestamp;

use crate::model::{
    csr::{Csr, CsrType},
    name::Name,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CsrCategory {
    /// First client CSRs that are valid for a host that accepts their bootstrap identity, by
    /// creation.
    ValidClient,
    /// Approved client CSRs of any shape, by creation.
    Claim,
    /// Serving CSRs, by creation.
    Serving,
}

/// A kubelet waits only for its newest CSR, so the older large CSRs of a requestor need not stay
/// approvable.
const MAX_LARGE_CSRS_PER_NODE: usize = 8;

/// Kubelets use fewer than ten distinct lists of groups or usages.
const MAX_INTERNED_LISTS: usize = 64;

/// A CSR's creation time and name.
type AgeKey = (Option<Timestamp>, Arc<str>);
type Entry = (Name, CsrCategory, Timestamp, Arc<str>);
/// The Node name, whether the requestor is a bootstrap identity, its username, the creation time
/// and the CSR's name.
type RequestorEntry = (Name, bool, Arc<str>, Timestamp, Arc<str>);

/// Sorts after every object name.
const MAX_CSR_NAME: &str = "\u{10ffff}";

#[derive(Clone, Default)]
pub struct CsrIndex {
    by_name: BTreeMap<Arc<str>, Arc<Csr>>,
    by_node: BTreeSet<Entry>,
    /// The client CSRs that are valid for a host that accepts their requestor.
    by_requestor: BTreeSet<RequestorEntry>,
    /// For each requestor, the large serving CSRs that have all their SANs, oldest first.
    large_by_node: HashMap<Name, BTreeSet<AgeKey>>,
    /// Recent values of `spec.groups` and `spec.usages`, shared by the CSRs with equal lists.
    interned_lists: HashSet<Arc<[CompactString]>>,
}

fn list_index_entries(csr: &Csr) -> Vec<Entry> {
    let mut times = vec![(CsrCategory::Claim, csr.get_claim_time())];
    if csr.is_valid_client() {
        times.push((CsrCategory::ValidClient, csr.spec.created_at));
    } else if csr.csr_type == CsrType::Serving {
        times.push((CsrCategory::Serving, csr.spec.created_at));
    }
    let entry = |(category, time): (_, Option<_>)| {
        Some((csr.node.clone()?, category, time?, csr.name.clone()))
    };
    times.into_iter().filter_map(entry).collect()
}

fn get_requestor_entry(csr: &Csr) -> Option<RequestorEntry> {
    if !csr.is_valid_for_requestor() {
        return None;
    }
    let created_at = csr.spec.created_at?;
    Some((
        csr.node.clone()?,
        csr.csr_type == CsrType::Client,
        csr.spec.username.clone(),
        created_at,
        csr.name.clone(),
    ))
}

impl CsrIndex {
    pub fn get(&self, name: &str) -> Option<&Csr> {
        self.by_name.get(name).map(|csr| &**csr)
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Csr> {
        self.by_name.values().map(|csr| &**csr)
    }

    /// The newest CSR of `category` for `node` within `times`, with the time that it is indexed by.
    pub fn find_newest(
        &self,
        node: &Name,
        category: CsrCategory,
        times: RangeInclusive<Timestamp>,
    ) -> Option<(Timestamp, &Csr)> {
        let (start, end) = times.into_inner();
        let bound = |name: &str| (node.clone(), category, end, Arc::from(name));
        let (entry_node, entry_category, time, name) =
            self.by_node.range(..=bound(MAX_CSR_NAME)).next_back()?;
        (entry_node == node && *entry_category == category && *time >= start)
            .then_some((*time, self.get(name)?))
    }

    /// Whether a client CSR for `node` is valid for a host that accepts its requestor.
    pub(super) fn has_valid_client_csr(&self, node: &Name) -> bool {
        let start = (node.clone(), false, "".into(), Timestamp::MIN, "".into());
        self.by_requestor
            .range(start..)
            .next()
            .is_some_and(|(entry_node, ..)| entry_node == node)
    }

    fn search_requestor(
        &self,
        node: &Name,
        is_bootstrap: bool,
        username: &str,
        times: &RangeInclusive<Timestamp>,
    ) -> Option<(Timestamp, &Csr)> {
        let bound = |time: &Timestamp, name: &str| {
            (
                node.clone(),
                is_bootstrap,
                username.into(),
                *time,
                name.into(),
            )
        };
        let range = (!times.is_empty())
            .then(|| bound(times.start(), "")..=bound(times.end(), MAX_CSR_NAME))?;
        let (.., created_at, name) = self.by_requestor.range(range).next_back()?;
        Some((*created_at, self.get(name)?))
    }

    /// The newest client CSR for `node` within `times` that is from `username` and otherwise valid.
    pub fn find_newest_from(
        &self,
        node: &Name,
        username: &str,
        times: &RangeInclusive<Timestamp>,
    ) -> Option<(Timestamp, &Csr)> {
        let csrs = [false, true]
            .map(|is_bootstrap| self.search_requestor(node, is_bootstrap, username, times));
        csrs.into_iter()
            .flatten()
            .max_by_key(|(created_at, _)| *created_at)
    }

    /// For each bootstrap identity, its newest valid client CSR for `node` within `times`.
    pub(super) fn list_newest_by_bootstrap_identity<'a>(
        &'a self,
        node: &Name,
        times: &RangeInclusive<Timestamp>,
    ) -> impl Iterator<Item = (Timestamp, &'a Csr)> {
        let find_next_username = move |previous: &str| {
            let start = (
                node.clone(),
                true,
                previous.into(),
                Timestamp::MAX,
                MAX_CSR_NAME.into(),
            );
            let (entry_node, _, username, ..) = self.by_requestor.range(start..).next()?;
            (entry_node == node && **username > *previous).then_some(&**username)
        };
        std::iter::successors(find_next_username(""), move |previous| {
            find_next_username(previous)
        })
        .filter_map(|username| self.search_requestor(node, true, username, times))
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<Csr> {
        let csr = self.by_name.remove(name)?;
        for entry in list_index_entries(&csr) {
            self.by_node.remove(&entry);
        }
        if let Some(entry) = get_requestor_entry(&csr) {
            self.by_requestor.remove(&entry);
        }
        if let Some(node) = &csr.node
            && let Some(large_csrs) = self.large_by_node.get_mut(node)
            && large_csrs.remove(&(csr.spec.created_at, csr.name.clone()))
            && large_csrs.is_empty()
        {
            self.large_by_node.remove(node);
        }
        Some(Arc::unwrap_or_clone(csr))
    }

    fn intern_list(&mut self, list: &mut Arc<[CompactString]>) {
        if self.interned_lists.len() > MAX_INTERNED_LISTS {
            self.interned_lists.clear();
        }
        match self.interned_lists.get(list) {
            Some(interned) => list.clone_from(interned),
            None => _ = self.interned_lists.insert(list.clone()),
        }
    }

    /// No CSR of this name may be present. Returns the name of the CSR that lost SANs to the limit,
    /// if one did.
    pub(super) fn insert(&mut self, mut csr: Csr) -> Option<Arc<str>> {
        self.intern_list(&mut csr.spec.groups);
        self.intern_list(&mut csr.spec.usages);
        let mut superseded = None;
        match &csr.node {
            _ if !csr.parsed.is_large() => {}
            Some(node) if csr.csr_type == CsrType::Serving => {
                let large_csrs = self.large_by_node.entry(node.clone()).or_default();
                large_csrs.insert((csr.spec.created_at, csr.name.clone()));
                if large_csrs.len() > MAX_LARGE_CSRS_PER_NODE {
                    superseded = large_csrs.pop_first();
                }
            }
            // No other CSR with SANs is ever approved.
            _ => csr.parsed.drop_excess_sans(),
        }
        self.by_node.extend(list_index_entries(&csr));
        self.by_requestor.extend(get_requestor_entry(&csr));
        self.by_name.insert(csr.name.clone(), Arc::new(csr));
        let (_, name) = superseded?;
        Arc::make_mut(self.by_name.get_mut(&name)?)
            .parsed
            .drop_excess_sans();
        Some(name)
    }
}
