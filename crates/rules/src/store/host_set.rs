//! The result of a search for hosts. Cloning it and testing membership are cheap, however many
//! hosts it has.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use crate::inventory::{Host, Inventory};

#[derive(Clone)]
pub struct HostSet<'a> {
    pub(super) inventory: &'a Inventory,
    /// Sorted by host key.
    pub(super) slots: Arc<[usize]>,
}

impl<'a> HostSet<'a> {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn list_hosts(&self) -> impl Iterator<Item = &'a Host> {
        self.slots.iter().map(|slot| self.inventory.get_host(*slot))
    }

    /// The host, if there is exactly one.
    pub fn get_only_host(&self) -> Option<&'a Host> {
        match *self.slots {
            [slot] => Some(self.inventory.get_host(slot)),
            _ => None,
        }
    }

    pub fn contains(&self, host: &Host) -> bool {
        self.slots
            .binary_search_by_key(&host.get_key(), |slot| {
                self.inventory.get_host(*slot).get_key()
            })
            .is_ok()
    }

    /// The number of hosts other than `host`.
    pub fn count_others(&self, host: &Host) -> usize {
        self.len() - usize::from(self.contains(host))
    }

    /// Whether `host` is the only one.
    pub fn is_only(&self, host: &Host) -> bool {
        self.get_only_host().is_some_and(|only| only.is_same(host))
    }
}

impl Hash for HostSet<'_> {
    /// Covers the first host alone, so that it takes constant time.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.list_hosts().next().hash(hasher);
    }
}
