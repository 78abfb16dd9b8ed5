//! When `approve --wait` is done. Each rule prevents one kind of premature success.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use rules::{
    model::{csr::Csr, index::hash_value, name::Name, node::Node},
    store::{CsrCategory, TrackingReader},
    text,
};

use crate::{
    host_status::{ClusterStatus, HostProgress, Stage, Subject, get_joined_stage},
    name_order::compute_sort_key,
};

/// A kubelet renews its Lease every 10 seconds.
const MAX_LEASE_AGE: SignedDuration = SignedDuration::from_secs(45);
/// It rewrites an unchanged Node status every 5 minutes.
const MAX_HEARTBEAT_AGE: SignedDuration = SignedDuration::from_mins(6);
/// A kubelet requests a serving certificate once its Node informer has synced. If it was kept waiting, that informer
/// has backed off, and retries up to 60 seconds after the Node reports.
const SERVING_GRACE_PERIOD: SignedDuration = SignedDuration::from_secs(75);

/// Inputs that only the wait reads. A field is empty if its objects cannot be read.
#[derive(Default)]
pub struct WaitInputs {
    /// When each Node's Lease was renewed.
    pub leases: HashMap<Name, Timestamp>,
    /// Machines that a MachineSet or a control plane has yet to create.
    pub missing_replicas: Vec<String>,
}

/// `--host` and `--except`.
#[derive(Default)]
pub struct WaitScope {
    /// If empty, every expected host.
    pub included: Vec<Subject>,
    pub excluded: Vec<Subject>,
}

impl WaitScope {
    fn contains(&self, is_expected: bool, is_subject: impl Fn(&Subject) -> bool) -> bool {
        let is_included = if self.included.is_empty() { is_expected } else { self.included.iter().any(&is_subject) };
        is_included && !self.excluded.iter().any(is_subject)
    }
}

/// The CSRs of a running Node, as in [`HostProgress`].
struct NodeCsrs<'a> {
    admitted: Option<&'a Csr>,
    serving: Option<&'a Csr>,
    requested_at: Option<Timestamp>,
}

pub struct WaitCondition {
    pub scope: WaitScope,
    /// The Nodes without a host that were unreachable during a wait with `--recover`.
    recovering_nodes: HashSet<Name>,
    min_host_count: usize,
    pub inputs: WaitInputs,
    /// The first report time observed for each Node. A later one proves that it runs, whatever its clock says.
    first_report_times: HashMap<Name, Timestamp>,
    /// When each Node was first observed without a serving CSR, by the creation time of its approved client CSR.
    no_serving_csr_since: HashMap<(Name, Option<Timestamp>), Timestamp>,
    /// The time of the first evaluation.
    started_at: Option<Timestamp>,
    /// Whether `inputs` has been read at all.
    has_inputs: bool,
}

/// A condition that is not met yet.
#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Missing {
    pub host: Option<String>,
    pub stage: Stage,
    #[serde(rename = "why")]
    pub message: String,
    /// Equal for hosts that have the same cause.
    #[serde(skip)]
    pub cause_hash: u64,
}

pub struct WaitStatus {
    pub expected: usize,
    pub done: usize,
    pub missing: Vec<Missing>,
    /// Whether fresh inputs could change the answer.
    pub needs_inputs: bool,
}

impl WaitCondition {
    pub fn new(min_host_count: usize) -> Self {
        let (first_report_times, no_serving_csr_since) = Default::default();
        Self {
            scope: WaitScope::default(),
            recovering_nodes: HashSet::new(),
            min_host_count: min_host_count.max(1),
            inputs: WaitInputs::default(),
            first_report_times,
            no_serving_csr_since,
            started_at: None,
            has_inputs: false,
        }
    }

    pub fn set_inputs(&mut self, wait_inputs: WaitInputs) {
        if !std::mem::replace(&mut self.has_inputs, true) {
            // A Lease is newer than the heartbeat, so the first Lease must not count as a new report.
            self.first_report_times.clear();
        }
        self.inputs = wait_inputs;
    }

    pub fn is_done(&self, wait_status: &WaitStatus) -> bool {
        self.has_inputs && wait_status.missing.is_empty()
    }

    pub fn evaluate_status(&mut self, cluster_status: &ClusterStatus) -> WaitStatus {
        self.started_at.get_or_insert(cluster_status.now);
        let is_in_scope = |progress: &&HostProgress| {
            self.scope.contains(progress.is_expected(), |subject| subject.is_host(progress.host))
        };
        let expected: Vec<&HostProgress> = cluster_status.hosts.iter().filter(is_in_scope).collect();
        let mut missing = Vec::new();
        let mut counted = HashSet::new();
        for progress in &expected {
            let message = match progress.node {
                Some(node) if !counted.insert(&node.name) => {
                    Some(format!("Node {} also matches another host.", node.name))
                }
                Some(node) if matches!(progress.stage, Stage::Joined | Stage::Serving) => {
                    let HostProgress { admitted, serving, requested_at, .. } = **progress;
                    let csrs = NodeCsrs { admitted, serving, requested_at };
                    self.check_reporting(&csrs, node, cluster_status.now)
                        .or_else(|| self.check_serving(cluster_status, &csrs, node))
                }
                _ => Some(progress.detail.clone()),
            };
            missing.extend(message.map(|message| Missing {
                host: Some(progress.host.to_string()),
                stage: progress.stage,
                message,
                cause_hash: progress.cause_hash,
            }));
        }
        let nodes = self.list_expected_nodes(cluster_status);
        missing.extend(nodes.iter().filter_map(|node| self.check_unmatched_node(cluster_status, node)));
        let expected_count = expected.len() + nodes.len();
        let done = expected_count - missing.len();
        let is_narrowed = !self.scope.included.is_empty();
        let min_count =
            self.min_host_count.max(self.scope.included.iter().filter(|it| matches!(it, Subject::Node(_))).count());
        let needs_inputs = !self.has_inputs
            || !self.inputs.missing_replicas.is_empty()
            || missing.is_empty()
            || missing.iter().any(|missing| matches!(missing.stage, Stage::Joined | Stage::Serving));
        let shortfall = (expected_count < min_count).then(|| {
            format!(
                "The inventory has {} to wait for; at least {} expected.",
                text::format_count(expected_count, "host"),
                min_count
            )
        });
        let cluster_messages =
            shortfall.into_iter().chain(self.inputs.missing_replicas.iter().filter(|_| !is_narrowed).cloned());
        missing.extend(cluster_messages.map(|message| Missing {
            host: None,
            stage: Stage::NotProvisioned,
            message,
            cause_hash: 0,
        }));
        WaitStatus { expected: expected_count.max(min_count), done, missing, needs_inputs }
    }

    /// The Nodes without a host to wait for. With no host at all that is each one, because a Node stays Ready for a
    /// while after a power-off.
    fn list_expected_nodes<'a>(&mut self, cluster_status: &ClusterStatus<'a>) -> Vec<&'a Node> {
        let is_recovery = cluster_status.store.settings.recovery.is_some();
        let mut nodes = cluster_status.unmatched_nodes.clone();
        // A Node may have become unreachable and recovered between two evaluations.
        let reader = TrackingReader::new(cluster_status.store);
        let recovering = nodes.iter().filter(|node| {
            is_recovery && (node.get_unreachable_since().is_some() || reader.is_approved_in_this_run(&node.name))
        });
        self.recovering_nodes.extend(recovering.map(|node| node.name.clone()));
        nodes.retain(|node| {
            let is_expected =
                is_recovery && cluster_status.hosts.is_empty() || self.recovering_nodes.contains(&node.name);
            self.scope.contains(is_expected, |subject| subject.is_node(&node.name))
        });
        nodes.sort_by_cached_key(|node| compute_sort_key(node.name.as_str()));
        nodes
    }

    fn check_unmatched_node(&mut self, cluster_status: &ClusterStatus, node: &Node) -> Option<Missing> {
        let reader = TrackingReader::new(cluster_status.store);
        let find_newest = |category, since: Option<Timestamp>| {
            let times = since.unwrap_or(Timestamp::MIN)..=Timestamp::MAX;
            reader.find_newest_csr(&node.name, category, times).map(|(_, csr)| csr)
        };
        let admitted = find_newest(CsrCategory::Claim, None);
        let requested = find_newest(CsrCategory::ValidClient, None).filter(|csr| csr.is_pending());
        let serving =
            find_newest(CsrCategory::Serving, node.created_at.max(admitted.and_then(|csr| csr.spec.created_at)));
        let csrs = NodeCsrs { admitted, serving, requested_at: requested.and_then(|csr| csr.spec.created_at) };
        let (stage, message) = if let Some(since) = node.get_unreachable_since() {
            (Stage::Silent, format!("Node {} is unreachable, and last reported at {since}.", node.name))
        } else {
            // No serving CSR of a Node that was not recovered can be approved, so none is waited for.
            let is_recovering = self.recovering_nodes.contains(&node.name);
            let message = self.check_reporting(&csrs, node, cluster_status.now);
            (
                Stage::Joined,
                message.or_else(|| self.check_serving(cluster_status, &csrs, node).filter(|_| is_recovering))?,
            )
        };
        Some(Missing { host: Some(node.name.to_string()), stage, message, cause_hash: hash_value(&stage) })
    }

    /// After a power-off, the old Nodes stay Ready until the control plane detects it.
    fn check_reporting(&mut self, csrs: &NodeCsrs, node: &Node, now: Timestamp) -> Option<String> {
        let lease = self.inputs.leases.get(&node.name).copied();
        let Some(reported_at) = lease.max(node.heartbeat_at) else {
            return Some(format!("Node {} has never reported.", node.name));
        };
        let has_advanced = *self.first_report_times.entry(node.name.clone()).or_insert(reported_at) < reported_at;
        let is_recent =
            now.duration_since(reported_at).abs() <= if lease.is_some() { MAX_LEASE_AGE } else { MAX_HEARTBEAT_AGE };
        if csrs.requested_at > Some(reported_at) {
            return Some(format!("Node {} has not reported since a new client CSR for it was created.", node.name));
        }
        (!has_advanced && !is_recent).then(|| format!("Node {} last reported at {reported_at}.", node.name))
    }

    fn check_serving(&mut self, cluster_status: &ClusterStatus, csrs: &NodeCsrs, node: &Node) -> Option<String> {
        if let Some(csr) = csrs.serving {
            let (stage, detail) = get_joined_stage(node, Some(csr));
            return (stage != Stage::Serving || !csr.status.issued).then(|| text::escape_text(&detail));
        }
        let admitted = csrs.admitted.and_then(|csr| csr.spec.created_at);
        // OpenShift's kubelets always request one. Elsewhere, or if the Node kept its certificate, a timeout decides.
        let must_request = cluster_status.store.is_openshift() && admitted.is_some() && node.created_at >= admitted;
        let observed_at = *self.no_serving_csr_since.entry((node.name.clone(), admitted)).or_insert(cluster_status.now);
        // These times are from other clocks, so they are used only for a Node that was reporting at the start.
        let returned_at = node.created_at.max(node.transitioned_at).max(admitted);
        let since = returned_at
            .filter(|_| self.started_at == Some(observed_at))
            .map_or(observed_at, |time| time.min(observed_at));
        (must_request || cluster_status.now.duration_since(since) < SERVING_GRACE_PERIOD)
            .then(|| format!("Node {} has not requested its serving certificate yet.", node.name))
    }
}
