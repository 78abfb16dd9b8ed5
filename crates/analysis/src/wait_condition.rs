//! When `approve --wait` is done. Each rule prevents one kind of premature success.

mod machine_owner;
mod node_tracker;
mod scope;

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use rules::{
    model::{index::hash_value, name::Name, node::Node},
    store::{Store, TrackingReader},
    text,
};

pub use self::{
    machine_owner::MachineOwner,
    scope::{Selector, WaitScope},
};
use self::{
    machine_owner::collect_machine_keys,
    node_tracker::{NodeState, NodeTracker, RunningNode, ServingEvidence},
    scope::Member,
};
use crate::{
    host_status::{ClusterStatus, HostProgress, Stage, Subject},
    name_order::strip_namespace,
};

/// Inputs that only the wait reads. A field is empty if its objects cannot be read.
#[derive(Default)]
pub struct WaitInputs {
    /// When each Node's Lease was renewed.
    pub leases: HashMap<Name, Timestamp>,
    pub machine_owners: Vec<MachineOwner>,
    /// The resources that own some of the Machines, and that may not be listed.
    pub forbidden_resources: Vec<String>,
    /// `serverTLSBootstrap` in the configuration that kubeadm gives to every joining kubelet.
    pub has_server_tls_bootstrap: bool,
}

/// A condition that is not met yet.
#[derive(serde::Serialize)]
pub struct Missing {
    /// `None` for hosts that are not in the inventory yet.
    pub host: Option<String>,
    pub stage: Stage,
    #[serde(rename = "why")]
    pub message: String,
    /// A few words for the status line.
    #[serde(skip)]
    pub summary: String,
    /// Equal for hosts that have the same cause.
    #[serde(skip)]
    pub cause_hash: u64,
}

impl Missing {
    fn new_host(host: String, stage: Stage, message: String) -> Self {
        let summary = format!("{} ({stage})", strip_namespace(&host));
        Self { host: Some(host), stage, message, summary, cause_hash: hash_value(&stage) }
    }

    fn new_future_hosts(summary: String, message: String) -> Self {
        Self { host: None, stage: Stage::NotProvisioned, message, summary, cause_hash: 0 }
    }

    fn from_absent_selector(selector: &Selector) -> Self {
        let (stage, message) = match selector.subject {
            Subject::Host(_) => (Stage::NotProvisioned, "It is no host of this cluster."),
            Subject::Node(_) => (Stage::Waiting, "It matches no host, and no Node has this name."),
        };
        Self::new_host(text::escape_text(&selector.text), stage, message.into())
    }
}

#[derive(Default)]
pub struct WaitStatus {
    pub expected: usize,
    pub done: usize,
    pub missing: Vec<Missing>,
    /// Nodes that count as done although they joined or returned recently and sent no serving CSR.
    pub nodes_without_serving_csr: Vec<Name>,
    /// As in [`WaitInputs`].
    pub forbidden_resources: Vec<String>,
    /// Whether fresh inputs could change the answer.
    pub needs_inputs: bool,
    /// Nothing is missing, according to inputs that were read just now.
    pub is_done: bool,
}

pub struct WaitCondition {
    scope: WaitScope,
    min_host_count: usize,
    inputs: WaitInputs,
    /// Whether `inputs` arrived after the last evaluation. A rollout can start at any time.
    has_fresh_inputs: bool,
    node_tracker: NodeTracker,
    /// The Nodes without a host that were unreachable during a wait with `--recover`.
    recovering_nodes: HashSet<Name>,
}

impl WaitCondition {
    pub fn new(min_host_count: usize) -> Self {
        Self {
            scope: WaitScope::default(),
            min_host_count: min_host_count.max(1),
            inputs: WaitInputs::default(),
            has_fresh_inputs: false,
            node_tracker: NodeTracker::default(),
            recovering_nodes: HashSet::new(),
        }
    }

    #[must_use]
    pub fn with_scope(self, scope: WaitScope) -> Self {
        Self { scope, ..self }
    }

    pub fn set_inputs(&mut self, inputs: WaitInputs) {
        if inputs.has_server_tls_bootstrap {
            self.node_tracker.serving_evidence = Some(ServingEvidence::KubeadmConfiguration);
        }
        self.inputs = inputs;
        self.has_fresh_inputs = true;
    }

    pub fn evaluate_status(&mut self, cluster_status: &ClusterStatus) -> WaitStatus {
        self.scope.refresh_subjects(cluster_status.store);
        if self.node_tracker.serving_evidence.is_none() {
            self.node_tracker.serving_evidence = ServingEvidence::find_in_store(cluster_status.store);
        }
        let mut status = self.evaluate_members(cluster_status);
        let absent_selectors = self.scope.list_absent_selectors(cluster_status);
        status.expected += absent_selectors.len();
        status.missing.extend(absent_selectors.into_iter().map(Missing::from_absent_selector));
        if status.expected < self.min_host_count {
            let message = format!(
                "The inventory has {} to wait for; at least {} expected.",
                text::format_count(status.expected, "host"),
                self.min_host_count
            );
            let summary = text::format_count(self.min_host_count - status.expected, "more host");
            status.missing.push(Missing::new_future_hosts(summary, message));
            status.expected = self.min_host_count;
        }
        let pending_owners = self.list_pending_owners(cluster_status.store);
        let has_fresh_inputs = std::mem::take(&mut self.has_fresh_inputs);
        self.node_tracker.has_initial_state |= has_fresh_inputs;
        let has_running_node = |missing: &Missing| matches!(missing.stage, Stage::Joined | Stage::Serving);
        status.needs_inputs = !self.node_tracker.has_initial_state
            || !pending_owners.is_empty()
            || status.missing.is_empty()
            || status.missing.iter().any(has_running_node);
        status.missing.extend(pending_owners);
        status.forbidden_resources.clone_from(&self.inputs.forbidden_resources);
        status.is_done = has_fresh_inputs && status.missing.is_empty();
        status
    }

    fn evaluate_members(&mut self, cluster_status: &ClusterStatus) -> WaitStatus {
        let members = self.scope.list_members(cluster_status);
        let mut status = WaitStatus { expected: members.len(), ..WaitStatus::default() };
        let mut counted_nodes = HashSet::new();
        for member in members {
            let state = match member.get_node() {
                Some(node) if !counted_nodes.insert(&node.name) => {
                    NodeState::Pending(format!("Node {} also matches another host.", node.name))
                }
                _ => match member {
                    Member::Host(progress) => self.check_host(cluster_status, progress),
                    Member::Node(node) => self.check_unmatched_node(cluster_status, node),
                },
            };
            match state {
                NodeState::Done => {}
                NodeState::DoneWithoutServingCsr => {
                    status.nodes_without_serving_csr.extend(member.get_node().map(|node| node.name.clone()));
                }
                NodeState::Pending(message) => status.missing.push(build_missing(member, message)),
            }
        }
        status.done = status.expected - status.missing.len();
        status
    }

    fn check_host(&mut self, cluster_status: &ClusterStatus, progress: &HostProgress) -> NodeState {
        let (Some(node), Stage::Joined | Stage::Serving) = (progress.node, progress.stage) else {
            return NodeState::Pending(progress.detail.clone());
        };
        let running = RunningNode::from_progress(progress, node);
        match self.node_tracker.check_reporting(&running, self.get_lease_time(node), cluster_status.now) {
            Some(message) => NodeState::Pending(message),
            None => self.node_tracker.check_serving(cluster_status.store, &running, cluster_status.now),
        }
    }

    fn check_unmatched_node(&mut self, cluster_status: &ClusterStatus, node: &Node) -> NodeState {
        let (store, now) = (cluster_status.store, cluster_status.now);
        if let Some(since) = node.get_unreachable_since() {
            self.recovering_nodes.insert(node.name.clone());
            return NodeState::Pending(format!("Node {} is unreachable, and last reported at {since}.", node.name));
        }
        let running = RunningNode::from_unmatched_node(store, node);
        match self.node_tracker.check_reporting(&running, self.get_lease_time(node), now) {
            Some(message) => NodeState::Pending(message),
            None if self.awaits_serving_step(store, node) => self.node_tracker.check_serving(store, &running, now),
            None => NodeState::Done,
        }
    }

    /// `--recover` approves no serving CSR of a Node that matches no host and needed no recovery.
    fn awaits_serving_step(&self, store: &Store, node: &Node) -> bool {
        self.scope.is_narrowed()
            || self.recovering_nodes.contains(&node.name)
            // It may have become unreachable and recovered between two evaluations.
            || TrackingReader::new(store).is_approved_in_this_run(&node.name)
    }

    fn get_lease_time(&self, node: &Node) -> Option<Timestamp> {
        self.inputs.leases.get(&node.name).copied()
    }

    fn list_pending_owners(&self, store: &Store) -> Vec<Missing> {
        if self.scope.is_narrowed() || self.inputs.machine_owners.is_empty() {
            return Vec::new();
        }
        let machine_keys = collect_machine_keys(store);
        let check_owner = |owner: &MachineOwner| {
            let message = owner.describe_pending_work(&machine_keys)?;
            Some(Missing::new_future_hosts(owner.format_name(), message))
        };
        self.inputs.machine_owners.iter().filter_map(check_owner).collect()
    }
}

fn build_missing(member: Member, message: String) -> Missing {
    match member {
        Member::Host(progress) => Missing {
            cause_hash: progress.cause_hash,
            ..Missing::new_host(progress.host.to_string(), progress.stage, message)
        },
        Member::Node(node) => {
            let stage = if node.get_unreachable_since().is_some() { Stage::Silent } else { Stage::Joined };
            Missing::new_host(node.name.to_string(), stage, message)
        }
    }
}
