//! Which machines a wait covers: `--host`, `--except`, and the default without them.

use std::collections::HashSet;

use rules::store::Store;

use crate::{
    host_status::{ClusterStatus, HostProgress, Subject},
    selection::{SubjectSet, find_subjects},
};

/// A value of `--host` or `--except`.
pub struct Selector {
    pub text: String,
    /// What `text` selected when it last selected anything.
    pub subject: Subject,
}

#[derive(Default)]
pub struct WaitScope {
    /// If empty, every expected host.
    pub included: Vec<Selector>,
    pub excluded: Vec<Selector>,
}

/// With `--recover`, any Node may be about to need recovery: the control plane takes a while to
/// detect a power-off.
fn is_expected(store: &Store, progress: &HostProgress) -> bool {
    if progress.host.is_node() {
        store.settings.recovery.is_some() || progress.is_registered_node(store)
    } else {
        progress.is_expected()
    }
}

fn collect_subjects(selectors: &[Selector]) -> SubjectSet<'_> {
    selectors.iter().map(|selector| &selector.subject).collect()
}

impl WaitScope {
    pub(super) fn is_narrowed(&self) -> bool {
        !self.included.is_empty()
    }

    /// Resolves each selector again. A Machine's host changes its key when it gains a
    /// BareMetalHost, and a declaration gives a host to a name that had none.
    pub(super) fn refresh_subjects(&mut self, store: &Store) {
        for selectors in [&mut self.included, &mut self.excluded] {
            let subjects = find_subjects(store, selectors.iter().map(|selector| &*selector.text));
            for (selector, subject) in selectors.iter_mut().zip(subjects) {
                if let Some(subject) = subject {
                    selector.subject = subject;
                }
            }
        }
    }

    /// The hosts in scope, each machine once. `node_progress` is that of the Nodes that match no
    /// host, and replaces the progress of the hosts that they belong to.
    pub(super) fn select_hosts<'a>(
        &self,
        cluster_status: &'a ClusterStatus,
        node_progress: &'a [HostProgress],
    ) -> Vec<&'a HostProgress<'a>> {
        let replaced_keys: HashSet<_> = node_progress
            .iter()
            .map(|progress| progress.host.get_key())
            .collect();
        let hosts = cluster_status
            .hosts
            .iter()
            .filter(|progress| !replaced_keys.contains(progress.host.get_key()));
        let (included, excluded) = (
            collect_subjects(&self.included),
            collect_subjects(&self.excluded),
        );
        let is_included = |progress: &&HostProgress| {
            if self.is_narrowed() {
                included.contains_progress(progress)
            } else {
                is_expected(cluster_status.store, progress)
            }
        };
        let hosts = hosts.chain(node_progress).filter(is_included);
        hosts
            .filter(|progress| !excluded.contains_progress(progress))
            .collect()
    }

    /// The `--host` values whose subject is no host or Node of the cluster, one for each subject.
    pub(super) fn list_absent_selectors(&self, cluster_status: &ClusterStatus) -> Vec<&Selector> {
        if !self.is_narrowed() {
            return Vec::new();
        }
        let mut present = collect_subjects(&self.excluded);
        cluster_status
            .hosts
            .iter()
            .for_each(|progress| present.insert_host(progress.host));
        cluster_status
            .store
            .get_nodes()
            .keys()
            .for_each(|name| present.insert_node(name));
        self.included
            .iter()
            .filter(|selector| present.insert(&selector.subject))
            .collect()
    }
}
