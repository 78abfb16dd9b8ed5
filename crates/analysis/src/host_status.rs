//! The progress of each host. For people and for `approve --wait`: no decision reads it.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, HashSet},
};

use jiff::Timestamp;
use rules::{
    decision::{
        Decision, Verdict, decide_csr, find_host_nodes, find_host_of_unmatched_node,
        is_trusted_registered_node,
    },
    inventory::{Host, HostStatus, InventoryRecord, RecordCondition},
    model::{
        csr::{ConditionType, Csr, CsrType},
        index::hash_value,
        lookup::Lookup,
        name::Name,
        node::Node,
        resource::{Key, Kind},
    },
    store::{CsrCategory, Store, TrackingReader},
    text,
};

use crate::{
    decision_text::format_summary, evidence_text::list_host_errors, name_order::compute_sort_key,
    root_cause::find_requestor_host,
};

/// The stages of an Agent before its host boots the installed system.
const AGENT_INSTALLATION_STAGES: [&str; 5] = [
    "Starting installation",
    "Installing",
    "Writing image to disk",
    "Waiting for control plane",
    "Waiting for bootkube",
];

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, strum::Display, strum::EnumIter,
)]
pub enum Stage {
    NotProvisioned,
    /// No CSR matches the host.
    Waiting,
    Held,
    /// Its CSR passes, and has not been approved yet.
    Asking,
    /// Its client CSR is approved, and its Node has not reported since.
    Admitted,
    Silent,
    Joined,
    Serving,
}

pub struct HostProgress<'a> {
    pub host: &'a Host,
    pub node: Option<&'a Node>,
    pub stage: Stage,
    /// One or more sentences, safe to print.
    pub detail: String,
    /// The approved first client CSR that its identity came from, while that still exists.
    pub admitted: Option<&'a Csr>,
    /// The newest serving CSR since then.
    pub serving: Option<&'a Csr>,
    /// The creation time of its newest valid pending client CSR.
    pub requested_at: Option<Timestamp>,
    /// Describes the newest held client CSR of a host whose Node is running.
    pub held_client_csr: Option<String>,
    /// A running Node that matches no host, and that this host's name or `nodeRef` points to.
    pub probable_node: Option<&'a Node>,
    /// A listed host with no Node and no CSR, which nothing authorizes to join.
    is_retired: bool,
    /// Equal for hosts whose `detail` has the same cause.
    pub cause_hash: u64,
}

/// What a name on the command line selects.
#[derive(Clone)]
pub enum Subject {
    Host(Key),
    /// The name of a Node or of a CSR that matches no host.
    Node(Name),
}

impl Subject {
    pub fn is_host(&self, host: &Host) -> bool {
        matches!(self, Self::Host(key) if key == host.get_key())
    }

    pub fn is_node(&self, name: &Name) -> bool {
        matches!(self, Self::Node(own) if own == name)
    }
}

pub struct ClusterStatus<'a> {
    pub store: &'a Store,
    pub now: Timestamp,
    /// Our cluster's hosts, in order.
    pub hosts: Vec<HostProgress<'a>>,
    pub foreign_host_count: usize,
    /// Nodes that match no host.
    pub unmatched_nodes: Vec<&'a Node>,
    /// Held CSRs that match no host, newest first.
    pub unmatched_holds: Vec<&'a Csr>,
    pub required_lookups: Vec<Lookup>,
    client_csrs_by_name: HashMap<&'a Name, PendingClientCsrs<'a>>,
}

/// The newest pending client CSRs of one host, or of one ambiguous name.
#[derive(Clone, Copy, Default)]
struct PendingClientCsrs<'a> {
    approvable: Option<&'a Csr>,
    held: Option<&'a Csr>,
    valid_created_at: Option<Timestamp>,
}

impl<'a> PendingClientCsrs<'a> {
    fn from_decision(decision: &Decision<'a>) -> Self {
        let (csr, is_held) = (decision.csr, decision.get_verdict() == Verdict::Hold);
        Self {
            approvable: (!is_held).then_some(csr),
            held: is_held.then_some(csr),
            valid_created_at: if csr.is_valid_for_requestor() {
                csr.spec.created_at
            } else {
                None
            },
        }
    }

    fn merge(&mut self, other: Self) {
        let select_newest = |csrs: [Option<&'a Csr>; 2]| {
            csrs.into_iter()
                .flatten()
                .max_by_key(|csr| (csr.spec.created_at, &csr.name))
        };
        self.approvable = select_newest([self.approvable, other.approvable]);
        self.held = select_newest([self.held, other.held]);
        self.valid_created_at = self.valid_created_at.max(other.valid_created_at);
    }
}

/// The pending CSRs that are not ignored, by the host that they are for.
#[derive(Default)]
struct PendingCsrs<'a> {
    by_host: HashMap<&'a Key, PendingClientCsrs<'a>>,
    by_name: HashMap<&'a Name, PendingClientCsrs<'a>>,
    unmatched_holds: Vec<&'a Csr>,
    required_lookups: BTreeSet<Lookup>,
}

impl<'a> PendingCsrs<'a> {
    fn from_store(store: &'a Store) -> Self {
        let mut pending = Self::default();
        // Many CSRs can be ambiguous among many hosts, so they are assigned to the hosts once for
        // each name.
        let mut by_ambiguous_name: HashMap<&Name, PendingClientCsrs> = HashMap::new();
        for csr in store.get_csrs().iter().filter(|csr| csr.is_pending()) {
            let mut decision = decide_csr(store, csr);
            pending
                .required_lookups
                .extend(std::mem::take(&mut decision.required_lookups));
            if decision.get_verdict() == Verdict::Ignore {
                continue;
            }
            let client_csrs = PendingClientCsrs::from_decision(&decision);
            let requestor_host = find_requestor_host(store, csr);
            if let Some(host) = requestor_host {
                pending.add_client_csrs(host, client_csrs);
            }
            if let Some(name) = &csr.node
                && csr.csr_type != CsrType::Serving
            {
                pending.by_name.entry(name).or_default().merge(client_csrs);
            }
            match (
                decision.host.as_slice(),
                &decision.candidate_hosts[..],
                &csr.node,
            ) {
                ([], [], _) if requestor_host.is_none() => pending.unmatched_holds.push(csr),
                _ if csr.csr_type == CsrType::Serving => {}
                ([host], ..) | (_, [host], _) => pending.add_client_csrs(host, client_csrs),
                (.., Some(name)) => by_ambiguous_name
                    .entry(name)
                    .or_default()
                    .merge(client_csrs),
                (.., None) => {}
            }
        }
        pending
            .unmatched_holds
            .sort_by_key(|csr| Reverse(csr.spec.created_at));
        for (name, client_csrs) in by_ambiguous_name {
            for host in TrackingReader::new(store)
                .find_hosts_by_name(name)
                .list_hosts()
            {
                pending.add_client_csrs(host, client_csrs);
            }
        }
        pending
    }

    fn add_client_csrs(&mut self, host: &'a Host, client_csrs: PendingClientCsrs<'a>) {
        self.by_host
            .entry(host.get_key())
            .or_default()
            .merge(client_csrs);
    }
}

impl<'a> ClusterStatus<'a> {
    pub fn new(store: &'a Store, now: Timestamp) -> Self {
        let PendingCsrs {
            by_host,
            by_name,
            unmatched_holds,
            mut required_lookups,
        } = PendingCsrs::from_store(store);
        let (foreign_hosts, mut own_hosts): (Vec<_>, Vec<_>) = store
            .get_inventory()
            .list_hosts()
            .partition(|host| matches!(host.status, HostStatus::Foreign(_)));
        own_hosts.sort_by_cached_key(|host| {
            (
                &host.get_key().namespace,
                compute_sort_key(&host.get_key().name),
                host.get_key().kind,
            )
        });
        let unmatched_running_nodes = index_unmatched_nodes(store);
        let mut matched_node_names = HashSet::new();
        let build_progress = |host: &'a Host| {
            let reader = TrackingReader::new(store);
            let nodes = find_host_nodes(&reader, host);
            matched_node_names.extend(nodes.iter().map(|node| &node.name));
            let node = nodes
                .into_iter()
                .min_by_key(|node| node.get_unreachable_since().is_some());
            let pending = by_host.get(host.get_key()).copied().unwrap_or_default();
            let mut progress = HostProgress::new(store, host, node, pending, now);
            if progress.stage == Stage::Waiting {
                progress.set_probable_node(&unmatched_running_nodes);
            }
            required_lookups.extend(reader.finish().1);
            progress
        };
        let hosts = own_hosts.into_iter().map(build_progress).collect();
        let nodes = store.get_nodes().values().map(AsRef::<Node>::as_ref);
        Self {
            store,
            now,
            hosts,
            foreign_host_count: foreign_hosts.len(),
            unmatched_nodes: nodes
                .filter(|node| !matched_node_names.contains(&node.name))
                .collect(),
            unmatched_holds,
            required_lookups: required_lookups.into_iter().collect(),
            client_csrs_by_name: by_name,
        }
    }

    /// The progress of each of `unmatched_nodes`, in order. With `--recover` its host is the one of
    /// the inventory that it belongs to, if there is one. Otherwise it is a host of its own.
    pub fn list_node_progress(&self) -> Vec<HostProgress<'a>> {
        let build_progress = |node: &&'a Node| {
            let reader = TrackingReader::new(self.store);
            let own_host = reader
                .get_recovery()
                .and_then(|_| find_host_of_unmatched_node(&reader, &node.name));
            let host = own_host.or_else(|| reader.get_node_host(&node.name))?;
            let pending = self
                .client_csrs_by_name
                .get(&node.name)
                .copied()
                .unwrap_or_default();
            Some(HostProgress::new(
                self.store,
                host,
                Some(node),
                pending,
                self.now,
            ))
        };
        let mut nodes: Vec<_> = self
            .unmatched_nodes
            .iter()
            .filter_map(build_progress)
            .collect();
        nodes.sort_by_cached_key(|progress| compute_sort_key(&progress.host.get_key().name));
        nodes
    }
}

impl<'a> HostProgress<'a> {
    fn new(
        store: &'a Store,
        host: &'a Host,
        node: Option<&'a Node>,
        pending: PendingClientCsrs<'a>,
        now: Timestamp,
    ) -> Self {
        let reader = TrackingReader::new(store);
        let approved = find_approved_client_csr(&reader, host, node);
        let admitted = approved.filter(|csr| csr.is_first_client());
        let running_node = node.filter(|node| node.get_unreachable_since().is_none());
        let serving = running_node.and_then(|node| find_serving_csr(&reader, node, admitted));
        let (awaited_csr, held_client_csr) = match running_node {
            Some(_) => (serving, pending.held),
            None => (pending.approvable.or(pending.held), None),
        };
        let decision = awaited_csr
            .map(|csr| decide_csr(store, csr))
            .filter(|decision| decision.get_verdict() != Verdict::Ignore);
        let (stage, detail) =
            if let Some(csr) = approved.filter(|csr| is_unused_approval(csr, node)) {
                (
                    Stage::Admitted,
                    format!(
                        "{} is approved. Its Node has not reported yet.",
                        describe_csr(csr)
                    ),
                )
            } else if let Some(decision) = &decision {
                get_pending_stage(decision)
            } else if let Some(node) = node {
                get_joined_stage(node, serving)
            } else {
                get_unjoined_stage(&reader, host, now)
            };
        Self {
            host,
            node,
            stage,
            detail: text::escape_text(&detail),
            admitted,
            serving,
            requested_at: pending.valid_created_at,
            held_client_csr: held_client_csr.map(|csr| describe_hold(&decide_csr(store, csr))),
            probable_node: None,
            is_retired: stage == Stage::Waiting
                && host.is_policy_only()
                && !may_join(&reader, host, now),
            cause_hash: hash_cause(&reader, host, stage, decision.as_ref(), now),
        }
    }

    fn set_probable_node(&mut self, unmatched_nodes: &HashMap<&str, &'a Node>) {
        let node_refs = self
            .host
            .list_records()
            .filter_map(|record| record.node_ref.as_deref());
        let labels = self
            .host
            .list_all_names()
            .filter_map(|name| name.value.get_first_label());
        let object_name = &*self.host.get_key().name;
        let suffixes = object_name
            .match_indices('-')
            .map(|(index, _)| &object_name[index + 1..]);
        self.probable_node = node_refs
            .chain(labels)
            .chain(suffixes)
            .find_map(|key| unmatched_nodes.get(key).copied());
        if let Some(node) = self.probable_node {
            self.detail = format!(
                "Node {} is running and may be this host, but its name does not match. Run \
                 `diagnose` for the fix.",
                node.name
            );
            self.cause_hash = hash_value(&"probable Node");
        }
    }

    /// Whether it is a Node that `trustRegisteredNodes` makes a host of its own.
    pub fn is_registered_node(&self, store: &Store) -> bool {
        let is_trusted =
            |node: &Node| is_trusted_registered_node(&TrackingReader::new(store), &node.name);
        self.host.is_node() && self.node.is_some_and(is_trusted)
    }

    /// Whether `approve --wait` waits for it: every Machine that is not being deleted, and every
    /// other live host that is not retired.
    pub fn is_expected(&self) -> bool {
        self.host.is_live() && (!self.is_retired || self.probable_node.is_some())
            || self
                .host
                .get_machine()
                .is_some_and(|machine| !machine.is_deleting())
    }
}

/// The running Nodes that match no host, by name and by first label.
fn index_unmatched_nodes(store: &Store) -> HashMap<&str, &Node> {
    let is_unmatched = |node: &&Node| {
        node.get_unreachable_since().is_none()
            && TrackingReader::new(store)
                .find_hosts_by_name(&node.name)
                .is_empty()
    };
    let nodes = store
        .get_nodes()
        .values()
        .map(AsRef::as_ref)
        .filter(is_unmatched);
    nodes
        .flat_map(|node| {
            node.name
                .get_first_label()
                .into_iter()
                .chain([node.name.as_str()])
                .map(move |key| (key, node))
        })
        .collect()
}

/// The object whose state says that `host` has not booted its installed system yet. A Machine can
/// stay `Provisioning` until its Node exists, so the hardware's own object takes precedence.
pub(crate) fn find_installing_record(host: &Host) -> Option<&InventoryRecord> {
    let record = host
        .get_record(Kind::Agent)
        .or(host.get_record(Kind::BareMetalHost))
        .or(host.get_machine())?;
    let states: &[&str] = match record.get_kind() {
        Kind::Agent => &AGENT_INSTALLATION_STAGES,
        Kind::BareMetalHost => &["provisioning"],
        _ => &["Pending", "Provisioning"],
    };
    states.contains(&record.state.as_str()).then_some(record)
}

/// The most recently approved client CSR of the host's present installation.
fn find_approved_client_csr<'a>(
    reader: &TrackingReader<'a>,
    host: &'a Host,
    node: Option<&Node>,
) -> Option<&'a Csr> {
    let names = match node {
        Some(node) => vec![node.name.clone()],
        None => reader.list_matching_names(host, &BTreeSet::new(), |name| reader.is_claimed(name)),
    };
    reader.find_latest_approved_csr(&names, reader.get_join_window(host).get_start_time())
}

/// The newest serving CSR since `node` was created, and since its client CSR `admitted` was.
pub(crate) fn find_serving_csr<'a>(
    reader: &TrackingReader<'a>,
    node: &Node,
    admitted: Option<&Csr>,
) -> Option<&'a Csr> {
    let since = node
        .created_at
        .max(admitted.and_then(|csr| csr.spec.created_at))
        .unwrap_or(Timestamp::MIN);
    reader
        .find_newest_csr(&node.name, CsrCategory::Serving, since..=Timestamp::MAX)
        .map(|(_, csr)| csr)
}

/// Whether no Node has reported since `csr` was approved.
pub(crate) fn is_unused_approval(csr: &Csr, node: Option<&Node>) -> bool {
    let Some(node) = node else { return true };
    node.get_unreachable_since()
        .is_some_and(|since| Some(since) < csr.get_last_update_time())
}

/// Whether anything authorizes a first client CSR that `host` creates at `now`.
fn may_join<'a>(reader: &TrackingReader<'a>, host: &'a Host, now: Timestamp) -> bool {
    let window_end = reader.get_join_window(host).end.map(|end| end.time);
    let deadline = reader
        .get_policy()
        .recover_until
        .as_ref()
        .map(|time| time.0)
        .max(window_end);
    let awaits_recovery = window_end.is_none() && reader.get_recovery().is_some();
    Some(now) <= deadline || awaits_recovery || has_permanent_authorization(host)
}

/// Covers what `detail` says, without the names and times that differ between hosts.
fn hash_cause<'a>(
    reader: &TrackingReader<'a>,
    host: &'a Host,
    stage: Stage,
    decision: Option<&Decision>,
    now: Timestamp,
) -> u64 {
    let codes = decision.map(|decision| (decision.csr.csr_type.get_kind(), decision.list_codes()));
    let defect = host.status.get_cause().map(|cause| &cause.defect);
    let waiting_state = (stage == Stage::Waiting).then(|| {
        let is_window_open = now <= reader.get_join_window(host).get_end_time();
        let is_under_remediation = host.has_condition(&RecordCondition::UnderRemediation);
        (
            is_window_open,
            has_permanent_authorization(host),
            is_under_remediation,
        )
    });
    hash_value(&(
        stage,
        codes,
        defect,
        waiting_state,
        list_host_errors(host).collect::<Vec<_>>(),
    ))
}

fn get_pending_stage(decision: &Decision) -> (Stage, String) {
    if decision.get_verdict() == Verdict::Hold {
        (Stage::Held, describe_hold(decision))
    } else {
        (
            Stage::Asking,
            format!(
                "{} passes, and is not approved yet.",
                describe_csr(decision.csr)
            ),
        )
    }
}

fn has_permanent_authorization(host: &Host) -> bool {
    host.get_requestor()
        .is_some_and(|requestor| requestor.is_declared() && requestor.username.is_ok())
}

fn describe_csr(csr: &Csr) -> String {
    format!("The {} CSR {}", csr.csr_type.get_kind(), csr.name)
}

fn describe_hold(decision: &Decision) -> String {
    format!(
        "{} is held ({}): {}",
        describe_csr(decision.csr),
        text::format_list(decision.list_codes()),
        format_summary(decision)
    )
}

pub fn get_joined_stage(node: &Node, serving: Option<&Csr>) -> (Stage, String) {
    if let Some(since) = node.get_unreachable_since() {
        let detail = format!(
            "Node {} is unreachable, and last reported at {since}. No client CSR is pending. \
             Check that the host is powered on.",
            node.name
        );
        return (Stage::Silent, detail);
    }
    let Some(csr) = serving else {
        return (
            Stage::Joined,
            format!("Node {} has no recent serving CSR.", node.name),
        );
    };
    let (stage, state) = match csr.get_terminal_type() {
        Some(ConditionType::Approved) if csr.status.issued => (Stage::Serving, "is issued"),
        Some(ConditionType::Approved) => (Stage::Serving, "is approved, and not signed yet"),
        Some(ConditionType::Denied) => (Stage::Joined, "is denied"),
        Some(ConditionType::Failed) => (Stage::Joined, "has failed"),
        None => (Stage::Joined, "is pending, and left to another approver"),
    };
    (stage, format!("{} {state}.", describe_csr(csr)))
}

fn get_unjoined_stage(reader: &TrackingReader, host: &Host, now: Timestamp) -> (Stage, String) {
    let (stage, summary) = if let Some(cause) = host.status.get_cause() {
        (
            Stage::NotProvisioned,
            format!("The host is not live: {cause}."),
        )
    } else if host.has_condition(&RecordCondition::UnderRemediation) {
        (
            Stage::Waiting,
            "The host is under remediation. It keeps its certificate and returns with no CSR."
                .into(),
        )
    } else {
        let window = match reader.get_join_window(host).end {
            _ if has_permanent_authorization(host) => {
                "Its own requestor may join at any time.".into()
            }
            None => "It has no join window, so it needs joinUntil in its policy entry, or \
                     --recover."
                .into(),
            Some(end) if now <= end.time => format!("The join window ends at {}.", end.time),
            Some(end) => format!(
                "The join window ended at {} ({end}), so it will need --recover.",
                end.time
            ),
        };
        (
            Stage::Waiting,
            format!("No CSR matches this host. {window}"),
        )
    };
    let unreconciled = host
        .get_machine()
        .filter(|machine| machine.state.is_empty());
    let unreconciled = unreconciled.map(|machine| {
        format!(
            "{} has no status.phase: no controller has reconciled it.",
            machine.key
        )
    });
    (
        stage,
        [summary]
            .into_iter()
            .chain(list_host_errors(host))
            .chain(unreconciled)
            .collect::<Vec<_>>()
            .join(" "),
    )
}
