//! The version of every cached object, which tells whether the cache is as new as a read.
//!
//! Objects arrive from watches, and ahead of them from reads and write responses. The versions of
//! one resource are ordered: kube-apiserver has always used etcd's revisions, and Kubernetes 1.35
//! made the order part of the API (KEP-5504). A restore of etcd breaks that order, so each read is
//! checked against the latest version that was cached when it started.

use std::{collections::BTreeMap, time::Duration};

use compact_str::CompactString;
use rules::model::resource::{Key, Kind};
use tokio::time::Instant;

/// How long a deletion is remembered. It outlasts every call that could return the deleted object.
const DELETION_TTL: Duration = Duration::from_mins(2);

/// A decimal number of any length, without leading zeros. The default is older than any other.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ResourceVersion {
    digit_count: usize,
    digits: CompactString,
}

impl ResourceVersion {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_decimal = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        is_decimal.then(|| Self {
            digit_count: text.len(),
            digits: text.into(),
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.digits
    }
}

/// What the API server reported about one object.
#[derive(Clone, Debug)]
pub(crate) struct ObjectVersion {
    /// `None` if the object did not exist.
    pub version: Option<ResourceVersion>,
    /// The version of the collection at which that was true.
    pub as_of: ResourceVersion,
}

/// The versions in one list of a collection.
#[derive(Clone, Default)]
pub(crate) struct ListVersions {
    pub objects: BTreeMap<CompactString, ResourceVersion>,
    pub as_of: ResourceVersion,
}

impl ListVersions {
    pub(crate) fn get_object(&self, name: &str) -> ObjectVersion {
        ObjectVersion {
            version: self.objects.get(name).cloned(),
            as_of: self.as_of.clone(),
        }
    }
}

/// The cached versions of one kind in one namespace.
pub(crate) struct CollectionVersions {
    pub kind: Kind,
    namespace: String,
    /// `None` while the kind is not served.
    pub api_version: Option<&'static str>,
    objects: BTreeMap<CompactString, ResourceVersion>,
    /// By name: the version as of which the object was absent, and when that was reported.
    deletions: BTreeMap<CompactString, (ResourceVersion, Instant)>,
    deletions_pruned_at: Instant,
    /// Of the last list that replaced the collection.
    listed_version: ResourceVersion,
    /// The highest of the versions above. A consistent read that starts now cannot be older.
    pub latest_version: ResourceVersion,
}

impl CollectionVersions {
    pub(crate) fn new(kind: Kind, namespace: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            api_version: kind.is_built_in().then(|| kind.get_resource().versions[0]),
            objects: BTreeMap::new(),
            deletions: BTreeMap::new(),
            deletions_pruned_at: Instant::now(),
            listed_version: ResourceVersion::default(),
            latest_version: ResourceVersion::default(),
        }
    }

    pub(crate) fn build_key(&self, name: &str) -> Key {
        Key::new(self.kind, &self.namespace, name)
    }

    pub(crate) fn count_objects(&self) -> usize {
        self.objects.len()
    }

    pub(crate) fn has_object(&self, name: &str) -> bool {
        self.objects.contains_key(name)
    }

    /// Whether the cached state of `name` is from a later moment than `report`. A watch's events on
    /// other objects do not count, in case it has lost one on this.
    pub(crate) fn is_newer(&self, name: &str, report: &ObjectVersion) -> bool {
        let deleted_version = self.deletions.get(name).map(|(version, _)| version);
        let versions = [
            self.objects.get(name),
            deleted_version,
            Some(&self.listed_version),
        ];
        versions
            .into_iter()
            .flatten()
            .any(|version| *version > report.as_of)
    }

    /// Whether the cache has the reported state of `name`, or a later one.
    pub(crate) fn is_current(&self, name: &str, report: &ObjectVersion) -> bool {
        self.objects.get(name) == report.version.as_ref() || self.is_newer(name, report)
    }

    pub(crate) fn set_object(
        &mut self,
        name: &str,
        ObjectVersion { version, as_of }: ObjectVersion,
    ) {
        if as_of > self.latest_version {
            self.latest_version = as_of.clone();
        }
        if let Some(version) = version {
            self.objects.insert(name.into(), version);
            return;
        }
        self.objects.remove(name);
        if self.deletions_pruned_at.elapsed() >= DELETION_TTL {
            self.deletions
                .retain(|_, (_, time)| time.elapsed() < DELETION_TTL);
            self.deletions_pruned_at = Instant::now();
        }
        self.deletions.insert(name.into(), (as_of, Instant::now()));
    }

    /// Forgets the objects that `list` lacks, and returns their keys. The others must have been
    /// set. The list may be older than what was cached, as after a restore of etcd.
    pub(crate) fn finish_list(&mut self, list: &ListVersions) -> Vec<Key> {
        let unlisted: Vec<_> = self
            .objects
            .extract_if(.., |name, _| !list.objects.contains_key(name))
            .collect();
        self.deletions.clear();
        self.listed_version = list.as_of.clone();
        self.latest_version = self.objects.values().fold(&list.as_of, Ord::max).clone();
        unlisted
            .iter()
            .map(|(name, _)| self.build_key(name))
            .collect()
    }
}

/// An index into the cache's collections.
pub(crate) type CollectionIndex = usize;

/// The cached versions of every collection, by [`CollectionIndex`].
pub(crate) struct VersionIndex {
    pub collections: Vec<CollectionVersions>,
}

impl VersionIndex {
    /// `None` if `key` is outside the namespaces that are read.
    pub(crate) fn find_collection(&self, key: &Key) -> Option<CollectionIndex> {
        self.collections.iter().position(|collection| {
            collection.kind == key.kind && *collection.namespace == *key.namespace
        })
    }

    /// The collections whose kind is served.
    pub(crate) fn list_served(
        &self,
    ) -> impl Iterator<Item = (CollectionIndex, &CollectionVersions)> {
        self.collections
            .iter()
            .enumerate()
            .filter(|(_, collection)| collection.api_version.is_some())
    }
}

#[cfg(test)]
mod tests;
