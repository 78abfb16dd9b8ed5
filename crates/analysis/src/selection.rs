//! Resolves the host and Node names of a command line, in time linear in their number.

use std::{cell::LazyCell, collections::HashSet};

use rules::{
    inventory::Host,
    model::{name::Name, resource::Key},
    store::{Store, TrackingReader},
};

use crate::host_status::{HostProgress, Subject};

/// Removes the prefix that `kubectl get nodes -o name` prints.
pub fn strip_node_prefix(selector: &str) -> &str {
    selector.strip_prefix("node/").unwrap_or(selector)
}

/// For each selector: the one host that it names, or else a Node or a requested name that matches
/// no host.
pub fn find_subjects<'a>(
    store: &Store,
    selectors: impl IntoIterator<Item = &'a str>,
) -> Vec<Option<Subject>> {
    let requested_names: LazyCell<HashSet<&Name>, _> = LazyCell::new(|| {
        store
            .get_csrs()
            .iter()
            .filter_map(|csr| csr.node.as_ref())
            .collect()
    });
    let find_subject = |selector| {
        let (reader, selector) = (TrackingReader::new(store), strip_node_prefix(selector));
        if let [host] = reader.list_selected_hosts(selector)[..] {
            return Some(Subject::Host(host.get_key().clone()));
        }
        let name = Name::parse_dns_name(selector)?;
        let is_known = store.get_nodes().contains_key(&name) || requested_names.contains(&name);
        (is_known && reader.find_hosts_by_name(&name).is_empty()).then_some(Subject::Node(name))
    };
    selectors.into_iter().map(find_subject).collect()
}

#[derive(Default)]
pub struct SubjectSet<'a> {
    host_keys: HashSet<&'a Key>,
    node_names: HashSet<&'a Name>,
}

impl<'a> SubjectSet<'a> {
    pub(crate) fn insert_host(&mut self, host: &'a Host) {
        self.host_keys.insert(host.get_key());
    }

    pub(crate) fn insert_node(&mut self, name: &'a Name) {
        self.node_names.insert(name);
    }

    /// Whether it has the host or the Node of `progress`.
    pub fn contains_progress(&self, progress: &HostProgress) -> bool {
        self.host_keys.contains(progress.host.get_key())
            || progress
                .node
                .is_some_and(|node| self.contains_node(&node.name))
    }

    pub fn contains_node(&self, name: &Name) -> bool {
        self.node_names.contains(name)
    }

    /// Returns whether `subject` is new to the set.
    pub(crate) fn insert(&mut self, subject: &'a Subject) -> bool {
        match subject {
            Subject::Host(key) => self.host_keys.insert(key),
            Subject::Node(name) => self.node_names.insert(name),
        }
    }
}

impl<'a> FromIterator<&'a Subject> for SubjectSet<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Subject>>(subjects: I) -> Self {
        let mut set = Self::default();
        for subject in subjects {
            set.insert(subject);
        }
        set
    }
}
