//! Hashed index keys. They index the inventory, and they connect a change to the decisions that
//! depend on it. A collision costs time only: every reader checks what it finds.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
};

use crate::model::{address::Mac, lookup::Lookup, resource::Key};

#[derive(Clone, Copy, Hash)]
pub enum IndexKey<'a> {
    Object(&'a Key),
    HostName(&'a str),
    HostLabel(&'a str),
    HostAddress(IpAddr),
    HostMac(Mac),
    /// The hosts that have an object of this name, of any kind and in any namespace.
    HostObjectName(&'a str),
    /// The hosts whose objects declare or derive this username as their requestor.
    HostRequestor(&'a str),
    /// The hosts whose `nodeRef` is this Node name.
    HostNodeRef(&'a str),
    EgressAddress(IpAddr),
    /// A Metal3Data, or the host that preallocated an IPClaim, by name.
    RenderedData(&'a str),
    TinkerbellMachine(&'a str),
    Node(&'a str),
    /// The revocations of one username, in any admission record.
    Revocations(&'a str),
    /// An admission record, by ConfigMap name.
    AdmissionRecord(&'a str),
    /// The Nodes, and with many trusted domains all names in use, that have this first label.
    NameLabel(&'a str),
    NodeAddress(IpAddr),
    /// The client CSRs and the claims for one Node name.
    ClientCsrs(&'a str),
    /// One CSR, by name.
    Csr(&'a str),
    LookupResult(&'a Lookup),
    /// Whether any Node or claim matches no host by inventory alone.
    UnmatchedNames,
    /// Any host or Node: the dependency of a result that was computed from many hosts.
    AnyHostOrNode,
    /// Cluster-wide settings, on which every decision depends.
    Everything,
}

/// 64 bits in two halves, so that an [`Index`] entry has no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexKeyHash(u32, u32);

impl IndexKey<'_> {
    pub fn to_hash(self) -> IndexKeyHash {
        let hash = hash_value(&self);
        IndexKeyHash((hash >> 32) as u32, (hash & 0xffff_ffff) as u32)
    }
}

/// A hash that is the same in every process of one build.
pub fn hash_value(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Maps key hashes to slab slots, at 12 bytes an entry.
#[derive(Clone, Default)]
pub struct Index(BTreeSet<(IndexKeyHash, u32)>);

impl Index {
    pub fn insert(&mut self, key_hashes: &[IndexKeyHash], slot: usize) {
        self.0.extend(
            key_hashes
                .iter()
                .map(|key_hash| (*key_hash, narrow_slot(slot))),
        );
    }

    pub fn remove(&mut self, key_hashes: &[IndexKeyHash], slot: usize) {
        for key_hash in key_hashes {
            self.0.remove(&(*key_hash, narrow_slot(slot)));
        }
    }

    pub fn get(&self, key_hash: IndexKeyHash) -> impl Iterator<Item = usize> + '_ {
        self.0
            .range((key_hash, 0)..=(key_hash, u32::MAX))
            .map(|(_, slot)| *slot as usize)
    }
}

fn narrow_slot(slot: usize) -> u32 {
    slot.try_into().expect("a slab has fewer than 2^32 entries")
}
