//! The version of every cached object, which tells whether the cache is as new as a read.
//!
//! Objects arrive from watches, and ahead of them from reads and write responses. The versions of
//! one resource are ordered: kube-apiserver has always used etcd's revisions, and Kubernetes 1.35
//! made the order part of the API (KEP-5504).

use std::collections::BTreeMap;

use compact_str::CompactString;
use rules::model::resource::{Key, Kind};

/// A decimal number of any length, without leading zeros. The default is older than any other.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ResourceVersion {
    digit_count: usize,
    digits: CompactString,
}

impl ResourceVersion {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_decimal = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        is_decimal.then(|| Self { digit_count: text.len(), digits: text.into() })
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
        ObjectVersion { version: self.objects.get(name).cloned(), as_of: self.as_of.clone() }
    }
}

/// The cached versions of one kind in one namespace.
pub(crate) struct CollectionVersions {
    pub kind: Kind,
    namespace: String,
    /// `None` while the kind is not served.
    pub api_version: Option<&'static str>,
    objects: BTreeMap<CompactString, ResourceVersion>,
    /// The cache has every change up to this version, from the last list and its watch. `None` if
    /// the collection was never listed, like the Leases, which confirmations fetch one by one.
    watched_version: Option<ResourceVersion>,
}

impl CollectionVersions {
    pub(crate) fn new(kind: Kind, namespace: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            api_version: kind.is_built_in().then(|| kind.get_resource().versions[0]),
            objects: BTreeMap::new(),
            watched_version: None,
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

    /// Whether the cached state of `name` is from a later moment than `report`.
    pub(crate) fn is_newer(&self, name: &str, report: &ObjectVersion) -> bool {
        // Without a list, nothing would replace the versions from before a restore of etcd.
        let Some(watched_version) = &self.watched_version else { return false };
        *watched_version > report.as_of || self.objects.get(name) > Some(&report.as_of)
    }

    /// Whether the cache has the reported state of `name`, or a later one.
    pub(crate) fn is_current(&self, name: &str, report: &ObjectVersion) -> bool {
        self.objects.get(name) == report.version.as_ref() || self.is_newer(name, report)
    }

    pub(crate) fn set_object(&mut self, name: &str, version: Option<ResourceVersion>) {
        match version {
            Some(version) => self.objects.insert(name.into(), version),
            None => self.objects.remove(name),
        };
    }

    /// A list may set it back, as after etcd was restored from a backup.
    pub(crate) fn set_watched_version(&mut self, version: ResourceVersion) {
        self.watched_version = Some(version);
    }

    /// The cached objects that `list` lacks.
    pub(crate) fn list_unlisted_keys(&self, list: &ListVersions) -> Vec<Key> {
        let names = self.objects.keys().filter(|name| !list.objects.contains_key(*name));
        names.map(|name| self.build_key(name)).collect()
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
        self.collections
            .iter()
            .position(|collection| collection.kind == key.kind && *collection.namespace == *key.namespace)
    }

    /// The collections whose kind is served.
    pub(crate) fn list_served(&self) -> impl Iterator<Item = (CollectionIndex, &CollectionVersions)> {
        self.collections.iter().enumerate().filter(|(_, collection)| collection.api_version.is_some())
    }
}

#[cfg(test)]
mod tests;
