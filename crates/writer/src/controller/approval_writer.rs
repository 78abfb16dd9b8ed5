//! Takes approvals through the steps of [`crate::approval`], and makes the calls that those need.
//!
//! A client approval takes three round trips: reads, the claim and the patch. A serving approval
//! takes one, or two with a host credential. The CSR is decided again after each, so a change
//! meanwhile stops the approval.

mod approval_queue;
mod read_round;
mod write_calls;

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use rules::{
    decision::{Approved, RecordUpdate},
    model::resource::Key,
    store::CsrCategory,
};
use tokio::{task::JoinSet, time::Instant};

pub(super) use self::write_calls::WriteResult;
use self::{
    approval_queue::{ApprovalQueue, ApprovalState},
    read_round::{Load, RoundResults, read_evidence},
    write_calls::WriteCalls,
};
use super::{cache::Cache, list::ListSummary, work_queue::ApprovalHistory};
use crate::{
    approval::{
        Approval,
        claim::Claimed,
        confirm::{
            CONFIRMATION_TTL, Confirmed, Epoch, Observations, RequiredRead, Unconfirmed, Verifier,
        },
        patch::ApprovalPatch,
    },
    kubernetes::{ApiClient, ApiError, Verb, collection::ObjectState, error::Cause},
    version::VersionIndex,
};

/// Per priority, one write is in flight for each millisecond of the network's round trip, within
/// these bounds. More would only queue inside the API server.
const MIN_CONCURRENT_WRITES: usize = 12;
const MAX_CONCURRENT_WRITES: usize = 64;
/// A slow round of reads does not delay a new CSR unless this many are in flight.
const MAX_CONCURRENT_ROUNDS: usize = 4;
/// From this many hosts with a client CSR to approve, confirmations list whole collections.
const MIN_BURST_HOSTS: usize = 8;
/// An approval fails once its reads have taken longer than they stay valid this many times.
const MAX_SLOW_WAITS: usize = 4;

/// Each has its own queue, so that client and serving CSRs never block each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Priority {
    Serving,
    Client,
    /// A kubelet waits only for its newest serving CSR, and the signer issues about 20 certificates
    /// a second, in the order of approval. So these go after every host's newest.
    OlderServing,
}

/// The queue in which a CSR waits for its approval.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct QueueKey {
    priority: Priority,
    host: Key,
}

impl QueueKey {
    pub(super) fn new(approved: &Approved) -> Self {
        let later_times = approved.get_creation_time()..=Timestamp::MAX;
        let csrs = approved.get_decision().store.get_csrs();
        let newest = csrs.find_newest(approved.get_node_name(), CsrCategory::Serving, later_times);
        let priority = match newest {
            _ if approved.get_csr().is_first_client() => Priority::Client,
            Some((created_at, _)) if created_at > approved.get_creation_time() => {
                Priority::OlderServing
            }
            _ => Priority::Serving,
        };
        Self {
            priority,
            host: approved.get_host().get_key().clone(),
        }
    }
}

/// The result of a task.
pub(super) enum Response {
    Round(Epoch, RoundResults),
    Claim {
        queue_key: QueueKey,
        epoch: Epoch,
        csr_uid: Box<str>,
        write: WriteResult,
    },
    Approval(QueueKey, WriteResult),
}

/// What the controller must apply and report after a [`Response`].
pub(super) enum Completion {
    Round(Vec<ObjectState>),
    /// The cache is from before a restore of etcd, and the round's approvals fail.
    VersionDecreased,
    Claim {
        csr_name: Arc<str>,
        csr_uid: Box<str>,
        write: WriteResult,
    },
    Approval(Box<Approval>, WriteResult),
}

pub(super) struct ApprovalWriter {
    calls: WriteCalls,
    /// By [`Priority`].
    queues: [ApprovalQueue; 3],
    observations: Observations,
    next_round_reads: BTreeSet<RequiredRead>,
    rounds_in_flight: BTreeSet<Epoch>,
    tasks: JoinSet<Response>,
}

impl ApprovalWriter {
    pub(super) fn new(client: ApiClient) -> Self {
        Self {
            calls: WriteCalls::new(client),
            queues: Default::default(),
            observations: Observations::default(),
            next_round_reads: BTreeSet::new(),
            rounds_in_flight: BTreeSet::new(),
            tasks: JoinSet::new(),
        }
    }

    pub(super) fn get_epoch(&self) -> Epoch {
        self.observations.get_epoch()
    }

    /// Lets a list that the cache has just applied confirm the CSRs of the initial CSR list.
    pub(super) fn record_list(&mut self, list: ListSummary, versions: &VersionIndex) {
        let (index, time) = (list.collection_index, (Epoch::default(), list.finished_at));
        self.observations
            .record_list(time, index, Ok(list.versions), &versions.collections[index]);
    }

    fn get_queue(&self, priority: Priority) -> &ApprovalQueue {
        &self.queues[priority as usize]
    }

    fn get_queue_mut(&mut self, priority: Priority) -> &mut ApprovalQueue {
        &mut self.queues[priority as usize]
    }

    pub(super) fn is_idle(&self) -> bool {
        self.queues.iter().all(|queue| queue.hosts.is_empty())
    }

    /// The approvals whose patch is in flight.
    pub(super) fn list_sent_approvals(&self) -> impl Iterator<Item = &Approval> {
        self.queues
            .iter()
            .flat_map(|queue| queue.hosts.values())
            .filter_map(|approval| match &approval.state {
                ApprovalState::Approving(approval) => Some(&**approval),
                _ => None,
            })
    }

    pub(super) fn enqueue_approval(&mut self, approved: &Approved) {
        let QueueKey { priority, host } = QueueKey::new(approved);
        self.get_queue_mut(priority)
            .push(host, approved.get_csr().name.clone());
    }

    /// Whether an approval of `priority` can take a step now.
    pub(super) fn has_ready_approval(&self, priority: Priority) -> bool {
        let latency_ms =
            usize::try_from(self.calls.client.get_min_latency().as_millis()).unwrap_or(usize::MAX);
        let queue = self.get_queue(priority);
        let has_capacity =
            queue.write_count < latency_ms.clamp(MIN_CONCURRENT_WRITES, MAX_CONCURRENT_WRITES);
        let is_preempted = priority == Priority::OlderServing
            && !self.get_queue(Priority::Serving).hosts.is_empty();
        !queue.ready_hosts.is_empty() && has_capacity && !is_preempted
    }

    /// The caller must advance or cancel the approval.
    pub(super) fn pop_ready_approval(
        &mut self,
        priority: Priority,
    ) -> Option<(QueueKey, Arc<str>)> {
        let queue = self.get_queue_mut(priority);
        let host = queue.ready_hosts.pop_front()?;
        let csr_name = queue.get_approval_mut(&host).csr_name.clone();
        Some((QueueKey { priority, host }, csr_name))
    }

    pub(super) fn cancel_approval(&mut self, queue_key: &QueueKey) {
        self.get_queue_mut(queue_key.priority)
            .finish_approval(&queue_key.host);
    }

    /// Takes the three steps, and starts the calls of the first that needs any. After an error,
    /// the caller must cancel the approval.
    pub(super) fn advance_approval(
        &mut self,
        queue_key: &QueueKey,
        approved: Approved,
        message: String,
        history: ApprovalHistory,
        cache: &Cache,
    ) -> Result<(), ApiError> {
        let csr_uid = approved.get_csr().spec.uid.clone();
        let progress = &mut self.queues[queue_key.priority as usize]
            .get_approval_mut(&queue_key.host)
            .confirmation;
        let is_too_slow = progress.slow_wait_count >= MAX_SLOW_WAITS;
        let verifier = Verifier {
            observations: &self.observations,
            versions: &cache.versions,
            seen_epoch: history.seen_epoch,
            progress,
        };
        let state = match Confirmed::confirm_evidence(approved, verifier) {
            Ok(confirmed) => match Claimed::require_claim(confirmed, history.attempt, &message) {
                Ok(claimed) => {
                    self.start_approval(queue_key.clone(), ApprovalPatch::new(&claimed, message))
                }
                Err(update) => self.start_claim(queue_key.clone(), *update, csr_uid),
            },
            Err(Unconfirmed::NeedsReads(reads)) if is_too_slow => {
                let collection = &cache.collections[reads[0].get_collection_index()];
                return Err(collection.build_error(Verb::List, Cause::SlowReads(CONFIRMATION_TTL)));
            }
            Err(Unconfirmed::NeedsReads(reads)) => self.request_reads(reads, history.seen_epoch),
            Err(Unconfirmed::ReadFailed(error)) => return Err(error),
        };
        self.get_queue_mut(queue_key.priority)
            .get_approval_mut(&queue_key.host)
            .state = state;
        Ok(())
    }

    fn request_reads(&mut self, reads: Vec<RequiredRead>, seen_epoch: Epoch) -> ApprovalState {
        match self.rounds_in_flight.last() {
            // In a burst, a round that started after this CSR was seen lists what it needs.
            Some(epoch) if self.get_load() == Load::Burst && *epoch > seen_epoch => {
                ApprovalState::Confirming {
                    epoch: *epoch,
                    since: Instant::now(),
                }
            }
            _ => {
                self.next_round_reads.extend(reads);
                ApprovalState::AwaitingRound {
                    since: Instant::now(),
                }
            }
        }
    }

    fn start_claim(
        &mut self,
        queue_key: QueueKey,
        update: RecordUpdate,
        csr_uid: Box<str>,
    ) -> ApprovalState {
        self.get_queue_mut(queue_key.priority).write_count += 1;
        let (calls, epoch) = (self.calls.clone(), self.observations.start_epoch());
        self.tasks.spawn_local(async move {
            Response::Claim {
                queue_key,
                epoch,
                csr_uid,
                write: calls.send_claim(update).await,
            }
        });
        ApprovalState::Claiming
    }

    fn start_approval(&mut self, queue_key: QueueKey, patch: ApprovalPatch) -> ApprovalState {
        self.get_queue_mut(queue_key.priority).write_count += 1;
        let (calls, approval) = (self.calls.clone(), patch.get_approval().clone());
        self.tasks.spawn_local(async move {
            Response::Approval(queue_key, calls.send_approval(patch).await)
        });
        ApprovalState::Approving(Box::new(approval))
    }

    fn get_load(&self) -> Load {
        if self.get_queue(Priority::Client).hosts.len() >= MIN_BURST_HOSTS {
            Load::Burst
        } else {
            Load::Light
        }
    }

    /// Starts the reads that approvals are waiting for, unless too many rounds are in flight.
    pub(super) fn start_round(&mut self, cache: &Cache) {
        let load = self.get_load();
        let max_rounds = if load == Load::Burst {
            1
        } else {
            MAX_CONCURRENT_ROUNDS
        };
        if self.next_round_reads.is_empty() || self.rounds_in_flight.len() >= max_rounds {
            return;
        }
        let epoch = self.observations.start_epoch();
        let reads = read_evidence(std::mem::take(&mut self.next_round_reads), load, cache);
        self.tasks
            .spawn_local(async move { Response::Round(epoch, reads.await) });
        self.rounds_in_flight.insert(epoch);
        self.queues
            .iter_mut()
            .for_each(|queue| queue.start_round(epoch));
    }

    /// Waits for ever if nothing is in flight. Safe to cancel.
    pub(super) async fn wait_for_response(&mut self) -> Response {
        match self.tasks.join_next().await {
            Some(joined) => joined.expect("the writer's tasks neither panic nor are cancelled"),
            None => std::future::pending().await,
        }
    }

    /// A response that has already arrived.
    pub(super) fn take_response(&mut self) -> Option<Response> {
        Some(
            self.tasks
                .try_join_next()?
                .expect("the writer's tasks neither panic nor are cancelled"),
        )
    }

    pub(super) fn apply_response(
        &mut self,
        response: Response,
        versions: &VersionIndex,
    ) -> Completion {
        match response {
            Response::Round(epoch, results) => {
                let has_version_decreased = results.has_version_decreased();
                let states = self.finish_round(epoch, results, versions);
                if has_version_decreased {
                    Completion::VersionDecreased
                } else {
                    Completion::Round(states)
                }
            }
            Response::Claim {
                queue_key: QueueKey { priority, host },
                epoch,
                csr_uid,
                write,
            } => {
                let queue = &mut self.queues[priority as usize];
                queue.write_count -= 1;
                let csr_name = queue.get_approval_mut(&host).csr_name.clone();
                if let (Ok(()), Some(record)) = (&write.result, &write.state) {
                    self.observations.record_object(
                        epoch,
                        record.key.clone(),
                        Ok(record.version.clone()),
                    );
                    queue.resume_after_claim(host);
                } else {
                    queue.finish_approval(&host);
                }
                Completion::Claim {
                    csr_name,
                    csr_uid,
                    write,
                }
            }
            Response::Approval(QueueKey { priority, host }, write) => {
                let queue = self.get_queue_mut(priority);
                queue.write_count -= 1;
                let state = std::mem::replace(
                    &mut queue.get_approval_mut(&host).state,
                    ApprovalState::Ready,
                );
                let ApprovalState::Approving(approval) = state else {
                    unreachable!("only its response ends a patch")
                };
                queue.finish_approval(&host);
                Completion::Approval(approval, write)
            }
        }
    }

    /// Returns the objects that were fetched.
    fn finish_round(
        &mut self,
        epoch: Epoch,
        results: RoundResults,
        versions: &VersionIndex,
    ) -> Vec<ObjectState> {
        self.rounds_in_flight.remove(&epoch);
        self.queues
            .iter_mut()
            .for_each(|queue| queue.finish_round(epoch));
        self.observations.remove_expired();
        for (index, result) in results.lists {
            self.observations.record_list(
                (epoch, Instant::now()),
                index,
                result,
                &versions.collections[index],
            );
        }
        let mut states = Vec::new();
        for (key, result) in results.objects {
            let version = result
                .as_ref()
                .map(|state| state.version.clone())
                .map_err(Clone::clone);
            self.observations.record_object(epoch, key, version);
            states.extend(result);
        }
        states
    }
}
