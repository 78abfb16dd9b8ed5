//! Whether a Node that is not unreachable is reporting now, and is past its serving step.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use rules::{
    model::{csr::Csr, name::Name, node::Node},
    store::{CsrCategory, Store},
};

use crate::{
    heartbeat::{MAX_HEARTBEAT_AGE, MAX_LEASE_AGE},
    host_status::{HostProgress, Stage},
};

/// A kubelet requests a serving certificate once its Node informer has synced. If it was kept
/// waiting, that informer has backed off, and retries up to 60 seconds after the Node reports.
const SERVING_GRACE_PERIOD: SignedDuration = SignedDuration::from_secs(75);
/// kube-controller-manager deletes a CSR this long after its approval.
const APPROVED_CSR_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

fn find_newest_csr<'a>(
    store: &'a Store,
    name: &Name,
    category: CsrCategory,
    since: Timestamp,
) -> Option<&'a Csr> {
    store
        .get_csrs()
        .find_newest(name, category, since..=Timestamp::MAX)
        .map(|(_, csr)| csr)
}

/// What shows that this cluster's kubelets request serving certificates.
pub(super) enum ServingEvidence {
    OpenShift,
    KubeadmConfiguration,
    OtherNode(Name),
}

impl ServingEvidence {
    pub(super) fn find_in_store(store: &Store) -> Option<Self> {
        if store.is_openshift() {
            return Some(Self::OpenShift);
        }
        let has_serving_csr = |name: &&Name| {
            find_newest_csr(store, name, CsrCategory::Serving, Timestamp::MIN).is_some()
        };
        store
            .get_nodes()
            .keys()
            .find(has_serving_csr)
            .cloned()
            .map(Self::OtherNode)
    }

    fn describe(&self) -> String {
        match self {
            Self::OpenShift => "Every OpenShift kubelet requests one.".into(),
            Self::KubeadmConfiguration => {
                "ConfigMap kube-system/kubelet-config has serverTLSBootstrap: true.".into()
            }
            Self::OtherNode(name) => {
                format!(
                    "Node {name} requested one. If this kubelet has no serverTLSBootstrap, pass \
                     it to --except."
                )
            }
        }
    }
}

pub(super) enum NodeState {
    Done,
    /// It joined or returned recently, sent no serving CSR, and nothing shows that it will.
    DoneWithoutServingCsr,
    /// With the reason.
    Pending(String),
}

/// The first report observed from a Node. A later one shows that it runs, whatever its clock says.
#[derive(Clone, Copy)]
struct FirstReport {
    time: Timestamp,
    /// A Lease is newer than the heartbeat, so the first Lease is not a new report.
    has_lease: bool,
}

/// A Node's serving step since its latest admission. Kubernetes deletes the CSRs that show it.
struct ServingStep {
    /// The creation time of the approved client CSR.
    admitted_at: Option<Timestamp>,
    /// When the grace period starts.
    started_at: Timestamp,
    /// By the local clock.
    first_observed_at: Timestamp,
    is_issued: bool,
}

#[derive(Default)]
pub(super) struct NodeTracker {
    pub serving_evidence: Option<ServingEvidence>,
    /// Whether the state at the start of the wait has been evaluated, with its Leases.
    pub has_initial_state: bool,
    /// The Nodes that were unreachable in any evaluation.
    pub once_unreachable_nodes: HashSet<Name>,
    first_reports: HashMap<Name, FirstReport>,
    serving_steps: HashMap<Name, ServingStep>,
}

impl NodeTracker {
    /// Why `node` is not known to be reporting, if it is not. After a power-off, the old Nodes
    /// stay Ready until the control plane detects it.
    pub(super) fn check_reporting(
        &mut self,
        progress: &HostProgress,
        node: &Node,
        lease_renewed_at: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<String> {
        let name = &node.name;
        let Some(reported_at) = lease_renewed_at.max(node.heartbeat_at) else {
            return Some(format!("Node {name} has never reported."));
        };
        let report = FirstReport {
            time: reported_at,
            has_lease: lease_renewed_at.is_some(),
        };
        let first_report = self.first_reports.entry(name.clone()).or_insert(report);
        if first_report.has_lease != report.has_lease {
            *first_report = report;
        }
        if progress.requested_at > Some(reported_at) {
            return Some(format!(
                "Node {name} has not reported since a new client CSR for it was created."
            ));
        }
        let max_age = if report.has_lease {
            MAX_LEASE_AGE
        } else {
            MAX_HEARTBEAT_AGE
        };
        let is_recent = now.duration_since(reported_at).abs() <= max_age;
        let has_advanced = first_report.time < reported_at;
        (!is_recent && !has_advanced)
            .then(|| format!("Node {name} last reported at {reported_at}."))
    }

    pub(super) fn check_serving(
        &mut self,
        store: &Store,
        progress: &HostProgress,
        node: &Node,
        now: Timestamp,
    ) -> NodeState {
        let admitted_at = progress.admitted.and_then(|csr| csr.spec.created_at);
        // These times are from other clocks, so they apply only to a Node that ran at the start.
        let returned_at = node.created_at.max(node.transitioned_at).max(admitted_at);
        let is_later_arrival =
            self.has_initial_state || self.once_unreachable_nodes.contains(&node.name);
        let started_at = if is_later_arrival {
            now
        } else {
            returned_at.unwrap_or(now).min(now)
        };
        let build_step = |started_at| ServingStep {
            admitted_at,
            started_at,
            first_observed_at: now,
            is_issued: false,
        };
        let step = self
            .serving_steps
            .entry(node.name.clone())
            .or_insert(build_step(started_at));
        if admitted_at > step.admitted_at {
            *step = build_step(now);
        }
        if let Some(csr) = progress.serving {
            step.is_issued = progress.stage == Stage::Serving && csr.status.issued;
            return if step.is_issued {
                NodeState::Done
            } else {
                NodeState::Pending(progress.detail.clone())
            };
        }
        // A Node that is deleted and registers again keeps its certificate.
        let earlier_csr = step
            .admitted_at
            .and_then(|time| find_newest_csr(store, &node.name, CsrCategory::Serving, time));
        if step.is_issued || earlier_csr.is_some_and(|csr| csr.status.issued) {
            step.is_issued = true;
            return NodeState::Done;
        }
        let message = format!(
            "Node {} has not requested its serving certificate yet.",
            node.name
        );
        // A Node that is older than its admission was recovered, and may have a valid certificate.
        let is_new_node = step.admitted_at.is_some() && node.created_at >= step.admitted_at;
        match &self.serving_evidence {
            Some(evidence) if is_new_node => {
                NodeState::Pending(format!("{message} {}", evidence.describe()))
            }
            _ if now.duration_since(step.started_at) < SERVING_GRACE_PERIOD => {
                NodeState::Pending(message)
            }
            _ if step.first_observed_at.duration_since(step.started_at) < APPROVED_CSR_LIFETIME => {
                NodeState::DoneWithoutServingCsr
            }
            _ => NodeState::Done,
        }
    }
}
