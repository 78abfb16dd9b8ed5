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
    node_tracker::{NodeState, NodeTracker, ServingEvidence},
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
        Self {
            host: Some(host),
            stage,
            message,
            summary,
            cause_hash: hash_value(&stage),
        }
    }

    fn new_future_hosts(summary: String, message: String) -> Self {
        Self {
            host: None,
            stage: Stage::NotProvisioned,
            message,
            summary,
            cause_hash: 0,
        }
    }

    fn from_absent_selector(selector: &Selector) -> Self {
        let (stage, message) = match selector.subject {
            Subject::Host(_) => (Stage::NotProvisioned, "It is no host of this cluster."),
            Subject::Node(_) => (
                Stage::Waiting,
                "It matches no host, and no Node has this name.",
            ),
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
}

impl WaitCondition {
    pub fn new(min_host_count: usize) -> Self {
        Self {
            scope: WaitScope::default(),
            min_host_count: min_host_count.max(1),
            inputs: WaitInputs::default(),
            has_fresh_inputs: false,
            node_tracker: NodeTracker::default(),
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

    /// The next evaluation cannot end the wait unless new inputs arrive first.
    pub fn expire_inputs(&mut self) {
        self.has_fresh_inputs = false;
    }

    pub fn evaluate_status(&mut self, cluster_status: &ClusterStatus) -> WaitStatus {
        self.scope.refresh_subjects(cluster_status.store);
        if self.node_tracker.serving_evidence.is_none() {
            self.node_tracker.serving_evidence =
                ServingEvidence::find_in_store(cluster_status.store);
        }
        let mut status = self.evaluate_hosts(cluster_status);
        let absent_selectors = self.scope.list_absent_selectors(cluster_status);
        status.expected += absent_selectors.len();
        status.missing.extend(
            absent_selectors
                .into_iter()
                .map(Missing::from_absent_selector),
        );
        if status.expected < self.min_host_count {
            let message = format!(
                "The inventory has {} to wait for; at least {} expected.",
                text::format_count(status.expected, "host"),
                self.min_host_count
            );
            let summary = text::format_count(self.min_host_count - status.expected, "more host");
            status
                .missing
                .push(Missing::new_future_hosts(summary, message));
            status.expected = self.min_host_count;
        }
        let pending_owners = self.list_pending_owners(cluster_status.store);
        let has_fresh_inputs = std::mem::take(&mut self.has_fresh_inputs);
        self.node_tracker.has_initial_state |= has_fresh_inputs;
        status.needs_inputs |= !self.node_tracker.has_initial_state
            || !pending_owners.is_empty()
            || status.missing.is_empty();
        status.missing.extend(pending_owners);
        status
            .forbidden_resources
            .clone_from(&self.inputs.forbidden_resources);
        status.is_done = has_fresh_inputs && status.missing.is_empty();
        status
    }

    fn evaluate_hosts(&mut self, cluster_status: &ClusterStatus) -> WaitStatus {
        let node_progress = cluster_status.list_node_progress();
        let hosts = self.scope.select_hosts(cluster_status, &node_progress);
        let mut status = WaitStatus {
            expected: hosts.len(),
            ..WaitStatus::default()
        };
        let mut counted_nodes = HashSet::new();
        for progress in hosts {
            let state = match progress.node {
                Some(node) if counted_nodes.insert(&node.name) => {
                    self.check_node(cluster_status, progress, node)
                }
                Some(node) => {
                    NodeState::Pending(format!("Node {} also matches another host.", node.name))
                }
                None => NodeState::Pending(progress.detail.clone()),
            };
            match state {
                NodeState::Done => {}
                NodeState::DoneWithoutServingCsr => {
                    status
                        .nodes_without_serving_csr
                        .extend(progress.node.map(|node| node.name.clone()));
                }
                NodeState::Pending(message) => {
                    // A new Lease may be all that a Node lacks.
                    status.needs_inputs |= progress
                        .node
                        .is_some_and(|node| node.get_unreachable_since().is_none());
                    let missing =
                        Missing::new_host(progress.host.to_string(), progress.stage, message);
                    status.missing.push(Missing {
                        cause_hash: progress.cause_hash,
                        ..missing
                    });
                }
            }
        }
        status.done = status.expected - status.missing.len();
        status
    }

    fn check_node(
        &mut self,
        cluster_status: &ClusterStatus,
        progress: &HostProgress,
        node: &Node,
    ) -> NodeState {
        let (store, now) = (cluster_status.store, cluster_status.now);
        if node.get_unreachable_since().is_some() {
            self.node_tracker
                .once_unreachable_nodes
                .insert(node.name.clone());
            return NodeState::Pending(progress.detail.clone());
        }
        let awaits_serving_step = self.awaits_serving_step(store, progress, node);
        if awaits_serving_step && matches!(progress.stage, Stage::Held | Stage::Asking) {
            return NodeState::Pending(progress.detail.clone());
        }
        let lease_renewed_at = self.inputs.leases.get(&node.name).copied();
        match self
            .node_tracker
            .check_reporting(progress, node, lease_renewed_at, now)
        {
            Some(message) => NodeState::Pending(message),
            None if awaits_serving_step => {
                self.node_tracker.check_serving(store, progress, node, now)
            }
            None => NodeState::Done,
        }
    }

    /// False for a Node that is in scope only because of `--recover`, and needed no recovery: that
    /// flag approves none of its serving CSRs.
    fn awaits_serving_step(&self, store: &Store, progress: &HostProgress, node: &Node) -> bool {
        let is_named_or_listed = self.scope.is_narrowed() || !progress.host.is_node();
        // It may have become unreachable and recovered between two evaluations.
        let is_recovered = self
            .node_tracker
            .once_unreachable_nodes
            .contains(&node.name)
            || TrackingReader::new(store).is_approved_in_this_run(&node.name);
        is_named_or_listed || is_recovered || progress.is_registered_node(store)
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
        self.inputs
            .machine_owners
            .iter()
            .filter_map(check_owner)
            .collect()
    }
}
