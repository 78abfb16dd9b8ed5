//! Which machines a wait covers: `--host`, `--except`, and the default without them.

use rules::{model::node::Node, store::Store};

use crate::{
    host_status::{ClusterStatus, HostProgress, Subject},
    name_order::compute_sort_key,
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

/// One machine to wait for.
#[derive(Clone, Copy)]
pub(super) enum Member<'a> {
    Host(&'a HostProgress<'a>),
    /// A Node that matches no host.
    Node(&'a Node),
}

impl<'a> Member<'a> {
    pub(super) fn get_node(self) -> Option<&'a Node> {
        match self {
            Self::Host(progress) => progress.node,
            Self::Node(node) => Some(node),
        }
    }

    fn is_in(self, subjects: &SubjectSet) -> bool {
        matches!(self, Self::Host(progress) if subjects.contains_host(progress.host))
            || self.get_node().is_some_and(|node| subjects.contains_node(&node.name))
    }

    /// With `--recover`, a Node that is Ready may be about to need recovery: the control plane
    /// takes a while to detect a power-off.
    fn is_expected(self, store: &Store) -> bool {
        match self {
            Self::Host(progress) => progress.is_expected(),
            Self::Node(_) => store.settings.recovery.is_some(),
        }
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

    /// The machines in scope: the hosts, then the Nodes that match none.
    pub(super) fn list_members<'a>(&self, cluster_status: &'a ClusterStatus) -> Vec<Member<'a>> {
        let mut nodes = cluster_status.unmatched_nodes.clone();
        nodes.sort_by_cached_key(|node| compute_sort_key(node.name.as_str()));
        let hosts = cluster_status.hosts.iter().map(Member::Host);
        let (included, excluded) = (collect_subjects(&self.included), collect_subjects(&self.excluded));
        let is_included = |member: &Member| {
            if self.is_narrowed() { member.is_in(&included) } else { member.is_expected(cluster_status.store) }
        };
        let members = hosts.chain(nodes.into_iter().map(Member::Node));
        members.filter(is_included).filter(|member| !member.is_in(&excluded)).collect()
    }

    /// The `--host` values whose subject is no host or Node of the cluster, one for each subject.
    pub(super) fn list_absent_selectors(&self, cluster_status: &ClusterStatus) -> Vec<&Selector> {
        if !self.is_narrowed() {
            return Vec::new();
        }
        let mut present = collect_subjects(&self.excluded);
        cluster_status.hosts.iter().for_each(|progress| present.insert_host(progress.host));
        cluster_status.store.get_nodes().keys().for_each(|name| present.insert_node(name));
        self.included.iter().filter(|selector| present.insert(&selector.subject)).collect()
    }
}
