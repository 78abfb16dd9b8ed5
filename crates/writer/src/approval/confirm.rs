//! Step 1: confirms the evidence of an approval.
//!
//! Watches are not ordered among themselves, and one can fall behind without an error, as when etcd
//! restarts. So an object is evidence only if the cache is at least as new as a consistent read of
//! it that started after the CSR was seen. Later changes do not undo that, however frequent.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use compact_str::CompactString;
use rules::{
    decision::Approved,
    model::resource::{Key, Kind},
};
use tokio::time::Instant;

use crate::{
    kubernetes::error::ApiError,
    version::{CollectionIndex, CollectionVersions, ListVersions, ObjectVersion, VersionIndex},
};

/// How long a finished read confirms anything, so that a long backlog is confirmed again as it
/// drains, and so is an approval whose claim was slow.
pub(crate) const CONFIRMATION_TTL: Duration = Duration::from_secs(10);

/// A logical clock. Every round of reads and every claim starts a new epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(i64);

impl Epoch {
    /// Of the CSRs that existed before any other kind was listed. Those lists have the default.
    pub(crate) const INITIAL_CSR_LIST: Self = Self(-1);
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RequiredRead {
    /// The object's version is unknown, so a metadata list will do.
    Version(CollectionIndex, Key),
    /// The cache is behind, so the object must be fetched.
    Object(CollectionIndex, Key),
    List(CollectionIndex),
}

impl RequiredRead {
    pub(crate) fn get_collection_index(&self) -> CollectionIndex {
        let (Self::Version(index, _) | Self::Object(index, _) | Self::List(index)) = self;
        *index
    }
}

#[derive(Debug)]
pub(crate) enum Unconfirmed {
    NeedsReads(Vec<RequiredRead>),
    ReadFailed(ApiError),
}

struct Observation<T> {
    epoch: Epoch,
    finished_at: Instant,
    result: Result<T, ApiError>,
}

impl<T> Observation<T> {
    fn is_fresh(&self) -> bool {
        self.finished_at.elapsed() < CONFIRMATION_TTL
    }

    fn is_valid_for(&self, seen_epoch: Epoch) -> bool {
        self.epoch > seen_epoch && self.is_fresh()
    }

    fn get_result(&self) -> Result<&T, Unconfirmed> {
        self.result
            .as_ref()
            .map_err(|error| Unconfirmed::ReadFailed(error.clone()))
    }
}

struct ObservedList {
    versions: ListVersions,
    /// The listed objects on which the cache was behind. Any of them could hold any CSR.
    stale_names: Vec<CompactString>,
}

/// The latest read of each object and each collection. All approvals share them.
#[derive(Default)]
pub(crate) struct Observations {
    epoch: Epoch,
    objects: BTreeMap<Key, Observation<ObjectVersion>>,
    lists: BTreeMap<CollectionIndex, Rc<Observation<ObservedList>>>,
}

impl Observations {
    pub(crate) fn get_epoch(&self) -> Epoch {
        self.epoch
    }

    /// Call it before sending the requests that are recorded with the result.
    pub(crate) fn start_epoch(&mut self) -> Epoch {
        self.epoch.0 += 1;
        self.epoch
    }

    pub(crate) fn record_object(
        &mut self,
        epoch: Epoch,
        key: Key,
        result: Result<ObjectVersion, ApiError>,
    ) {
        if self
            .objects
            .get(&key)
            .is_none_or(|recorded| recorded.epoch < epoch)
        {
            self.objects.insert(
                key,
                Observation {
                    epoch,
                    finished_at: Instant::now(),
                    result,
                },
            );
        }
    }

    pub(crate) fn record_list(
        &mut self,
        (epoch, finished_at): (Epoch, Instant),
        index: CollectionIndex,
        result: Result<ListVersions, ApiError>,
        cached: &CollectionVersions,
    ) {
        let result = result.map(|versions| {
            let is_stale =
                |name: &&CompactString| !cached.is_current(name, &versions.get_object(name));
            ObservedList {
                stale_names: versions.objects.keys().filter(is_stale).cloned().collect(),
                versions,
            }
        });
        if self
            .lists
            .get(&index)
            .is_none_or(|recorded| recorded.epoch < epoch)
        {
            self.lists.insert(
                index,
                Rc::new(Observation {
                    epoch,
                    finished_at,
                    result,
                }),
            );
        }
    }

    /// Only frees memory: an expired read confirms nothing.
    pub(crate) fn remove_expired(&mut self) {
        self.objects.retain(|_, read| read.is_fresh());
        self.lists.retain(|_, list| list.is_fresh());
    }
}

/// What one CSR's confirmation keeps from one try to the next. It fixes the choices that later CSRs
/// would otherwise keep changing, so that they cannot keep it from finishing.
#[derive(Default)]
pub(crate) struct ConfirmationProgress {
    csr_uid: Option<Box<str>>,
    competing_csr_keys: Vec<Key>,
    lists: BTreeMap<CollectionIndex, Rc<Observation<ObservedList>>>,
    /// How often it has waited for reads for [`CONFIRMATION_TTL`] or longer.
    pub slow_wait_count: usize,
}

/// Compares the cache with the reads that started after one CSR was seen.
pub(crate) struct Verifier<'a> {
    pub observations: &'a Observations,
    pub versions: &'a VersionIndex,
    pub seen_epoch: Epoch,
    pub progress: &'a mut ConfirmationProgress,
}

/// A decision whose evidence is confirmed.
pub(crate) struct Confirmed<'a>(Approved<'a>);

impl<'a> Confirmed<'a> {
    pub(crate) fn confirm_evidence(
        approved: Approved<'a>,
        mut verifier: Verifier,
    ) -> Result<Self, Unconfirmed> {
        let Some(evidence) = approved.get_required_evidence() else {
            return Ok(Self(approved));
        };
        let csr_uid = Some(approved.get_csr().spec.uid.clone());
        if verifier.progress.csr_uid != csr_uid {
            let competing_csr_keys = evidence.competing_csr_keys;
            *verifier.progress = ConfirmationProgress {
                csr_uid,
                competing_csr_keys,
                ..ConfirmationProgress::default()
            };
        }
        let mut keys = evidence.keys;
        keys.extend(verifier.progress.competing_csr_keys.iter().cloned());
        verifier.verify_evidence(&keys, &evidence.complete_kinds)?;
        Ok(Self(approved))
    }

    pub(crate) fn get_approved(&self) -> &Approved<'a> {
        &self.0
    }
}

impl Verifier<'_> {
    /// Succeeds if the cache is current for `keys`, and has every object of `complete_kinds`.
    fn verify_evidence(
        &mut self,
        keys: &BTreeSet<Key>,
        complete_kinds: &[Kind],
    ) -> Result<(), Unconfirmed> {
        let (mut required_reads, mut finished_reads) = (Vec::new(), Vec::new());
        for (index, cached) in self.versions.list_served() {
            let is_complete_kind = complete_kinds.contains(&cached.kind);
            let mut own_keys: Vec<Key> = keys
                .iter()
                .filter(|key| key.kind == cached.kind)
                .filter(|key| **key == cached.build_key(&key.name))
                .cloned()
                .collect();
            if own_keys.is_empty() && !is_complete_kind {
                continue;
            }
            let observation = self.select_list(index);
            let list = observation
                .as_deref()
                .map(Observation::get_result)
                .transpose()?;
            match list {
                Some(list) => {
                    // A Node changes with every heartbeat, and only its name matters here.
                    let needs_contents = is_complete_kind && cached.kind.is_inventory();
                    let names = list
                        .stale_names
                        .iter()
                        .filter(|name| needs_contents || !cached.has_object(name));
                    own_keys.extend(names.map(|name| cached.build_key(name)));
                    finished_reads.push(RequiredRead::List(index));
                }
                None if is_complete_kind => required_reads.push(RequiredRead::List(index)),
                None => {}
            }
            for key in own_keys {
                match self.find_report(&key, list)? {
                    None => required_reads.push(RequiredRead::Version(index, key)),
                    Some(report) if cached.is_current(&key.name, &report) => {
                        finished_reads.push(RequiredRead::Version(index, key));
                    }
                    Some(_) => required_reads.push(RequiredRead::Object(index, key)),
                }
            }
        }
        if required_reads.is_empty() {
            return Ok(());
        }
        if self.progress.slow_wait_count > 0 {
            // These would expire during another slow round.
            required_reads.extend(finished_reads);
        }
        Err(Unconfirmed::NeedsReads(required_reads))
    }

    /// The list that this confirmation already uses, or else the latest one, if it is valid.
    fn select_list(&mut self, index: CollectionIndex) -> Option<Rc<Observation<ObservedList>>> {
        let candidates = [
            self.progress.lists.get(&index),
            self.observations.lists.get(&index),
        ];
        let list = candidates
            .into_iter()
            .flatten()
            .find(|list| list.is_valid_for(self.seen_epoch))?
            .clone();
        self.progress.lists.insert(index, list.clone());
        Some(list)
    }

    /// What a valid read of `key` itself reported, or else `list`.
    fn find_report(
        &self,
        key: &Key,
        list: Option<&ObservedList>,
    ) -> Result<Option<ObjectVersion>, Unconfirmed> {
        match self.observations.objects.get(key) {
            Some(read) if read.is_valid_for(self.seen_epoch) => {
                Ok(Some(read.get_result()?.clone()))
            }
            _ => Ok(list.map(|list| list.versions.get_object(&key.name))),
        }
    }
}
