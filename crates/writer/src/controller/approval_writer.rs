//! The only path by which an approval is written. Any number of writers may run at once.
//!
//! `Controller::submit_approval` drives it. A client approval takes three round trips:
//!
//! 1. **Confirm** the evidence with consistent reads ([`super::confirmation`]).
//! 2. **Claim** the host in its admission record, conditional on the record's version ([`ClaimWrite`]).
//! 3. **Approve**, conditional on the CSR's version ([`Approval::write`]).
//!
//! A serving approval is step 3 alone: its requestor is authenticated, and could have sent it a moment earlier. After
//! any failure the writer reads the object back, and the CSR is decided again.

mod write_task;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    rc::Rc,
    sync::Arc,
};

use rules::{
    decision::Decision,
    model::{
        csr::{BOOTSTRAP_PREFIX, CsrKind},
        index::hash_value,
        name::Name,
        resource::{Key, Kind},
    },
    store::{CsrCategory, Store},
};
use tokio::{sync::OnceCell, task::JoinSet};

use self::write_task::WriteTask;
use super::{
    cache::{ObjectRead, VersionIndex},
    confirmation::{Confirmations, Epoch, RequiredRead, Round},
    fair_queue::FairQueue,
    list::ListSummary,
};
use crate::kubernetes::{ApiClient, ApiError, approval::Approval, claim::ClaimWrite, collection::ObjectState};

/// Per queue, one write is in flight for each millisecond of the network's round trip, within these bounds. More would
/// only queue inside the API server.
const MIN_CONCURRENT_WRITES: usize = 12;
const MAX_CONCURRENT_WRITES: usize = 64;
/// A slow round of reads does not delay a new CSR unless this many are in flight.
const MAX_CONCURRENT_ROUNDS: usize = 4;
/// From this many hosts with a client CSR to approve, confirmations list whole collections.
const MIN_BURST_HOSTS: usize = 8;

/// A CSR queued for approval. A host has one of each kind in progress at a time, so a flood of approvable
/// CSRs delays only its own host.
pub(super) struct PendingApproval {
    pub csr_name: Arc<str>,
    host_hash: u64,
    is_client: bool,
    /// Chosen at the first submission, so that a stream of new CSRs cannot keep the confirmation from finishing.
    conflicting_csr_keys: Option<Vec<Key>>,
}

impl PendingApproval {
    pub(super) fn new(decision: &Decision) -> Self {
        Self {
            csr_name: decision.csr.name.clone(),
            host_hash: hash_value(&(decision.host.map(|host| &host.get_primary_record().key), decision.recovered_node)),
            is_client: decision.csr.csr_type.get_kind() != CsrKind::Serving,
            conflicting_csr_keys: None,
        }
    }

    pub(super) fn is_client(&self) -> bool {
        self.is_client
    }

    /// Whether `decision` is still about the host and the kind of CSR that this entry was queued under.
    pub(super) fn is_for(&self, decision: &Decision) -> bool {
        let current = Self::new(decision);
        (current.host_hash, current.is_client) == (self.host_hash, self.is_client)
    }
}

/// What the work queue remembers about a CSR from one attempt to the next.
#[derive(Clone, Copy, Default)]
pub(super) struct WriteState {
    /// Only a read that started in a later epoch confirms its approval.
    pub seen_epoch: Epoch,
    /// Whether an earlier attempt put it in the admission record's history.
    pub has_claimed: bool,
}

pub(super) struct WriteResult {
    pub pending: PendingApproval,
    pub approval: Approval,
    /// The CSR and the admission record after the write.
    pub reads: Vec<ObjectRead>,
    pub result: Result<(), ApiError>,
    /// Whether the approval may have been stored although `result` is an error.
    pub is_result_unknown: bool,
    pub has_claimed: bool,
}

pub(super) enum Completion {
    Write(Box<WriteResult>),
    Confirmation(Round),
}

/// The pending approvals of one kind of CSR. Client and serving CSRs have separate queues, so neither blocks the other.
#[derive(Default)]
struct WriteQueue {
    pending_approvals: FairQueue<u64, PendingApproval>,
    writes: JoinSet<WriteResult>,
}

pub(super) struct ApprovalWriter {
    client: ApiClient,
    client_queue: WriteQueue,
    serving_queue: WriteQueue,
    csrs_in_flight: HashSet<Arc<str>>,
    confirmations: Confirmations,
    rounds: JoinSet<Round>,
    /// The approvals that wait for each round in flight.
    waiting_approvals: BTreeMap<Epoch, Vec<PendingApproval>>,
    next_round_approvals: Vec<PendingApproval>,
    next_round_reads: BTreeSet<RequiredRead>,
    /// The user to record for `--recover`. It is read on first use.
    username: Rc<OnceCell<Option<String>>>,
}

impl ApprovalWriter {
    pub(super) fn new(client: ApiClient) -> Self {
        Self {
            client,
            client_queue: WriteQueue::default(),
            serving_queue: WriteQueue::default(),
            csrs_in_flight: HashSet::new(),
            confirmations: Confirmations::default(),
            rounds: JoinSet::new(),
            waiting_approvals: BTreeMap::new(),
            next_round_approvals: Vec::new(),
            next_round_reads: BTreeSet::new(),
            username: Rc::default(),
        }
    }

    pub(super) fn get_epoch(&self) -> Epoch {
        self.confirmations.get_epoch()
    }

    pub(super) fn record_list(&mut self, list: ListSummary) {
        self.confirmations.record_list(list);
    }

    fn get_write_queue(&mut self, pending: &PendingApproval) -> &mut WriteQueue {
        if pending.is_client { &mut self.client_queue } else { &mut self.serving_queue }
    }

    fn is_write_queue_ready(&self, queue: &WriteQueue) -> bool {
        let latency_ms = usize::try_from(self.client.get_min_latency().as_millis()).unwrap_or(usize::MAX);
        queue.pending_approvals.has_ready_key()
            && queue.writes.len() < latency_ms.clamp(MIN_CONCURRENT_WRITES, MAX_CONCURRENT_WRITES)
    }

    pub(super) fn has_ready_approval(&self) -> bool {
        self.is_write_queue_ready(&self.client_queue) || self.is_write_queue_ready(&self.serving_queue)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.client_queue.pending_approvals.count_keys() + self.serving_queue.pending_approvals.count_keys() == 0
    }

    pub(super) fn enqueue_approval(&mut self, pending: PendingApproval) {
        self.get_write_queue(&pending).pending_approvals.push(pending.host_hash, pending);
    }

    /// The caller must confirm or release the entry.
    pub(super) fn pop_approval(&mut self) -> Option<PendingApproval> {
        let queue = if self.is_write_queue_ready(&self.serving_queue) {
            &mut self.serving_queue
        } else if self.is_write_queue_ready(&self.client_queue) {
            &mut self.client_queue
        } else {
            return None;
        };
        queue.pending_approvals.pop_and_lock().map(|(_, pending)| pending)
    }

    pub(super) fn is_write_in_flight(&self, csr_name: &str) -> bool {
        self.csrs_in_flight.contains(csr_name)
    }

    pub(super) fn release_approval(&mut self, pending: &PendingApproval) {
        self.csrs_in_flight.remove(&pending.csr_name);
        self.get_write_queue(pending).pending_approvals.release(pending.host_hash);
    }

    /// Step 1. Returns the entry if its evidence is confirmed, or keeps it until the missing reads are done. If one of
    /// them has failed, releases the entry and returns the error. `decision` must have been made on the present `store`.
    pub(super) fn confirm_evidence(
        &mut self,
        mut pending: PendingApproval,
        decision: &Decision,
        seen_epoch: Epoch,
        store: &Store,
        versions: &VersionIndex,
    ) -> Result<Option<PendingApproval>, ApiError> {
        if !pending.is_client {
            return Ok(Some(pending));
        }
        let conflicting_keys =
            pending.conflicting_csr_keys.get_or_insert_with(|| list_conflicting_csr_keys(store, decision));
        let keys = decision.evidence_keys.iter().chain(&*conflicting_keys).cloned().collect();
        let required = self.confirmations.list_required_reads(
            &keys,
            &list_kinds_requiring_full_list(store, decision),
            seen_epoch,
            versions,
        );
        let required = required.inspect_err(|_| self.release_approval(&pending))?;
        if required.is_empty() {
            return Ok(Some(pending));
        }
        self.defer_approval(pending, required, seen_epoch);
        Ok(None)
    }

    /// Steps 2 and 3, for an entry that [`Self::confirm_evidence`] has just returned. With `records_user`, a recovery is
    /// recorded with the user that this process runs as.
    pub(super) fn start_write(
        &mut self,
        pending: PendingApproval,
        approval: Approval,
        claim: Option<ClaimWrite>,
        records_user: bool,
        versions: &mut VersionIndex,
    ) {
        let task = WriteTask {
            client: self.client.clone(),
            username: records_user.then(|| self.username.clone()),
            csr_read: versions.start_read(Key::from_name(Kind::Csr, &approval.name)),
            claim: claim.map(|claim| (versions.start_read(claim.key.clone()), claim)),
        };
        self.csrs_in_flight.insert(pending.csr_name.clone());
        self.get_write_queue(&pending).writes.spawn_local(task.run(pending, approval));
    }

    fn defer_approval(&mut self, pending: PendingApproval, required: Vec<RequiredRead>, seen_epoch: Epoch) {
        // In a burst, a round that started after this CSR was seen lists what it needs.
        let is_burst = self.is_burst();
        if let Some(mut round) =
            self.waiting_approvals.last_entry().filter(|round| is_burst && *round.key() > seen_epoch)
        {
            round.get_mut().push(pending);
        } else {
            self.next_round_approvals.push(pending);
            self.next_round_reads.extend(required);
        }
    }

    fn is_burst(&self) -> bool {
        self.client_queue.pending_approvals.count_keys() >= MIN_BURST_HOSTS
    }

    /// Starts the reads that the deferred approvals need.
    pub(super) fn start_confirmation(&mut self, versions: &mut VersionIndex) {
        let max_rounds = if self.is_burst() { 1 } else { MAX_CONCURRENT_ROUNDS };
        if self.next_round_approvals.is_empty() || self.rounds.len() >= max_rounds {
            return;
        }
        let (required, is_burst) = (std::mem::take(&mut self.next_round_reads), self.is_burst());
        self.rounds.spawn_local(self.confirmations.start_round(&required, is_burst, versions));
        self.waiting_approvals.insert(self.get_epoch(), std::mem::take(&mut self.next_round_approvals));
    }

    /// Queues the round's approvals again, and returns the objects to apply to the cache.
    pub(super) fn finish_confirmation(&mut self, round: Round, versions: &mut VersionIndex) -> Vec<ObjectState> {
        for pending in self.waiting_approvals.remove(&round.epoch).unwrap_or_default() {
            self.client_queue.pending_approvals.requeue_front(pending.host_hash, pending);
        }
        self.confirmations.finish_round(round, versions)
    }

    /// Waits for ever if nothing is in flight. Safe to cancel.
    pub(super) async fn wait_for_completion(&mut self) -> Completion {
        tokio::select! {
            Some(write) = self.client_queue.writes.join_next() => Completion::Write(unwrap_task(write).into()),
            Some(write) = self.serving_queue.writes.join_next() => Completion::Write(unwrap_task(write).into()),
            Some(round) = self.rounds.join_next() => Completion::Confirmation(unwrap_task(round)),
            else => std::future::pending().await,
        }
    }

    /// A write that has already finished.
    pub(super) fn take_completion(&mut self) -> Option<Completion> {
        let write = self.client_queue.writes.try_join_next().or_else(|| self.serving_queue.writes.try_join_next())?;
        Some(Completion::Write(unwrap_task(write).into()))
    }

    /// `None` if no write is in flight.
    pub(super) async fn wait_for_write(&mut self) -> Option<WriteResult> {
        let queue = if self.client_queue.writes.is_empty() { &mut self.serving_queue } else { &mut self.client_queue };
        queue.writes.join_next().await.map(unwrap_task)
    }
}

fn unwrap_task<T>(joined: Result<T, tokio::task::JoinError>) -> T {
    joined.expect("the writer's tasks neither panic nor are cancelled")
}

/// The kinds of which a new object could belong to the host although none of the host's cached objects names it.
fn list_kinds_requiring_full_list(store: &Store, decision: &Decision) -> Vec<Kind> {
    let primary_kind = decision.host.map_or(Kind::PolicyHost, |host| host.get_primary_record().key.kind);
    let username = &*decision.csr.spec.username;
    let own_username = decision.host.and_then(|host| host.get_requestor()?.username.ok());
    // A new KubeadmConfig would tie this token to another host.
    let is_unbound_token = username.starts_with(BOOTSTRAP_PREFIX) && own_username != Some(username);
    // An Agent names its BareMetalHost, and a PTR record can give a host a Node of any name.
    let is_complete = |kind: &Kind| {
        *kind == Kind::Agent
            || *kind == Kind::Node && store.uses_dns()
            || kind.supports_annotations() && *kind < primary_kind
            || kind.describes_machine() && decision.host.is_none()
            || matches!(kind, Kind::KubeadmConfig | Kind::ClusterApiMachine) && is_unbound_token
    };
    Kind::list_api_kinds().filter(is_complete).collect()
}

/// The newest pending CSR under each of the host's other names: another approver may have approved that one without
/// writing a claim.
fn list_conflicting_csr_keys(store: &Store, decision: &Decision) -> Vec<Key> {
    let node_keys = decision.evidence_keys.iter().filter(|key| key.kind == Kind::Node);
    let other_names = node_keys
        .filter_map(|key| Name::parse_node_name(&key.name))
        .filter(|name| decision.csr.node.as_ref() != Some(name));
    let all_times = jiff::Timestamp::MIN..=jiff::Timestamp::MAX;
    let (csrs, username) = (store.get_csrs(), &decision.csr.spec.username);
    let find_conflicting_csrs = |name: Name| {
        [
            csrs.find_newest(&name, CsrCategory::ValidClient, all_times.clone()),
            csrs.find_newest_from(&name, username, &all_times),
        ]
    };
    let conflicting_csrs = other_names.flat_map(find_conflicting_csrs).flatten();
    let conflicting_keys =
        conflicting_csrs.filter(|(_, csr)| csr.is_pending()).map(|(_, csr)| Key::from_name(Kind::Csr, &csr.name));
    conflicting_keys.collect()
}
