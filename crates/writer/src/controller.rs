//! The control loop behind `approve`, `approve --wait` and `run`.
//!
//! ```text
//! reflectors ─▶ cache ─▶ work queue ─▶ decide_csr ─▶ approval writer: confirm, claim, approve
//!                 ▲                        │                 │
//!                 ├──────── lookups ◀──────┘                 │
//!                 └────────── consistent reads and responses ┘
//! ```

mod approval_writer;
pub mod cache;
mod confirmation;
mod fair_queue;
pub mod list;
pub mod lookup;
mod reflector;
#[cfg(any(test, feature = "test-util"))]
pub mod test_fixtures;
pub mod work_queue;

use std::{collections::HashMap, sync::Arc};

use rules::{
    decision::{Code, Decision, Verdict, decide_csr},
    model::{
        csr::{ConditionType, Csr, CsrType},
        lookup::Lookup,
        resource::Kind,
    },
    policy::settings::Settings,
    store::{Store, TrackingReader, object::Object},
};
use tokio::{sync::watch, time::Instant};

use self::{
    approval_writer::{ApprovalWriter, Completion, PendingApproval, WriteResult, WriteState},
    cache::Cache,
    list::{ListOrder, ListSummary},
    lookup::{Lookups, cache::LookupCache},
    reflector::{ReflectorEvent, Reflectors},
    work_queue::{Hold, WorkQueue},
};
use crate::kubernetes::{
    ApiError, Clusters,
    approval::Approval,
    backoff::{MAX_ONE_SHOT_RETRIES, get_retry_delay},
    claim::ClaimWrite,
    collection::ObjectState,
    leader_election::LeaderDeadline,
};

/// CSRs decided before the loop reads its inputs again. It bounds how long a new CSR waits behind a flood.
const BATCH_SIZE: usize = 8;
/// Conflicts are retried without delay this many times, because the writer has already read the new version.
const MAX_IMMEDIATE_RETRIES: usize = 2;

/// Renders the evidence of an approval, for its condition and its admission record. No rule reads the result.
pub type MessageFormatter = fn(&Decision) -> String;

/// Receives what the controller does.
pub trait Observer {
    /// A CSR is held or ignored for new reasons. In a dry run, also: it would be approved.
    fn on_decision(&mut self, decision: &Decision);
    fn on_approval(&mut self, approval: &Approval);
    /// An approval was sent, and the CSR was deleted or the controller stopped before its result could be read.
    fn on_unknown_result(&mut self, approval: &Approval);
    /// Another approver approved a CSR that was held for `codes`.
    fn on_override(&mut self, csr: &Csr, codes: &[Code]);
    /// An API call failed. `csr_name` is the CSR whose approval it was part of.
    fn on_error(&mut self, error: &ApiError, csr_name: Option<&Arc<str>>);
}

pub struct Controller {
    cache: Cache,
    /// `None` for `approve`, which lists once and gives up on a write after a few retries.
    reflectors: Option<Reflectors>,
    work_queue: WorkQueue,
    lookups: LookupCache,
    writer: ApprovalWriter,
    /// Approvals whose write may have been stored, until the CSR shows whether it was.
    unresolved_approvals: HashMap<Arc<str>, Approval>,
    /// `None` without leader election.
    pub leader_deadline: Option<watch::Receiver<LeaderDeadline>>,
    was_leader: bool,
    pub is_dry_run: bool,
    format_message: MessageFormatter,
}

impl Controller {
    /// Lists and watches the cluster. Must be called inside a `LocalSet`.
    pub fn start(clusters: &Clusters, settings: Settings, lookups: Lookups, format_message: MessageFormatter) -> Self {
        let cache = Cache::new(clusters, settings);
        let reflectors = Reflectors::start(cache.versions.list_watched_collections(), &ListOrder::new_csrs_first());
        Self { reflectors: Some(reflectors), ..Self::from_cache(cache, clusters, lookups, format_message, []) }
    }

    /// Decides and approves only `csr_names`, on a cache that no watch updates.
    pub fn from_cache(
        cache: Cache,
        clusters: &Clusters,
        lookups: Lookups,
        format_message: MessageFormatter,
        csr_names: impl IntoIterator<Item = Arc<str>>,
    ) -> Self {
        let mut controller = Self {
            cache,
            reflectors: None,
            work_queue: WorkQueue::default(),
            lookups: LookupCache::new(lookups),
            writer: ApprovalWriter::new(clusters.main.clone()),
            unresolved_approvals: HashMap::new(),
            leader_deadline: None,
            was_leader: true,
            is_dry_run: false,
            format_message,
        };
        let csrs = csr_names.into_iter().filter_map(|name| controller.cache.store.get_csrs().get(&name));
        csrs.filter(|csr| csr.is_pending())
            .for_each(|csr| controller.work_queue.add(csr, controller.writer.get_epoch()));
        std::mem::take(&mut controller.cache.initial_lists).into_iter().for_each(|list| controller.record_list(list));
        controller
    }

    pub fn get_store(&self) -> &Store {
        &self.cache.store
    }

    pub fn into_store(self) -> Store {
        self.cache.store
    }

    /// Why the store cannot be trusted now, if it cannot.
    pub fn get_sync_error(&self) -> Option<String> {
        self.reflectors.as_ref()?.get_sync_error()
    }

    /// Whether every CSR is approved, held, or out of retries.
    pub fn is_idle(&self) -> bool {
        self.work_queue.is_idle() && self.writer.is_idle() && self.lookups.is_idle()
    }

    /// Fetches lookups that something other than a decision needs.
    pub fn request_lookups(&mut self, lookups: Vec<Lookup>) {
        self.lookups.start_fetches(&self.cache.store, lookups);
    }

    pub fn is_leader(&self) -> bool {
        self.leader_deadline.as_ref().is_none_or(|deadline| deadline.borrow().is_some_and(|time| Instant::now() < time))
    }

    fn is_synced(&self) -> bool {
        self.reflectors.as_ref().is_none_or(Reflectors::is_synced)
    }

    pub fn can_decide(&self) -> bool {
        self.is_leader() && self.is_synced()
    }

    pub fn list_holds(&self) -> impl Iterator<Item = (&Arc<str>, &Hold)> {
        self.work_queue.list_holds()
    }

    /// Waits for an input and does a bounded amount of work. Safe to cancel.
    pub async fn run_step(&mut self, observer: &mut impl Observer) {
        let has_work = self.can_decide() && (self.work_queue.has_queued() || self.writer.has_ready_approval());
        let (reflectors, leader_deadline) = (self.reflectors.as_mut(), self.leader_deadline.as_mut());
        tokio::select! {
            () = tokio::task::yield_now(), if has_work => {}
            Some(event) = async { Some(reflectors?.receive().await) } => self.apply_event(event, observer),
            completion = self.writer.wait_for_completion() => self.apply_completion(completion, observer),
            event = self.lookups.wait_for_event() => {
                self.lookups.apply_event(event, &mut self.cache.store, |key| self.work_queue.has_dependents(key));
            }
            Some(Ok(())) = async { Some(leader_deadline?.changed().await) } => {}
            due = self.work_queue.wait_for_due_retry() => self.work_queue.requeue(&due),
        }
        // Evidence that has already arrived comes before any decision.
        for _ in 0..reflector::CHANNEL_CAPACITY {
            let Some(event) = self.reflectors.as_mut().and_then(Reflectors::try_receive) else { break };
            self.apply_event(event, observer);
        }
        while let Some(completion) = self.writer.take_completion() {
            self.apply_completion(completion, observer);
        }
        self.follow_leadership();
        if self.is_synced() {
            self.work_queue.enqueue_dependents(&self.cache.store.apply_pending_changes());
        }
        for _ in 0..BATCH_SIZE {
            let Some(name) = self.can_decide().then(|| self.work_queue.pop()).flatten() else { break };
            self.reconcile_csr(&name, observer);
        }
        for _ in 0..BATCH_SIZE {
            let Some(pending) = self.can_decide().then(|| self.writer.pop_approval()).flatten() else { break };
            self.submit_approval(pending, observer);
        }
        self.writer.start_confirmation(&mut self.cache.versions);
    }

    /// Lets the writes in flight finish, and starts no other.
    pub async fn stop(&mut self, observer: &mut impl Observer) {
        while let Some(result) = self.writer.wait_for_write().await {
            self.apply_write_result(result, observer);
        }
        self.unresolved_approvals.drain().for_each(|(_, approval)| observer.on_unknown_result(&approval));
    }

    /// A standby queues nothing, and a new leader decides every pending CSR.
    fn follow_leadership(&mut self) {
        let is_leader = self.is_leader();
        if std::mem::replace(&mut self.was_leader, is_leader) != is_leader {
            self.work_queue = WorkQueue::default();
            let pending = self.cache.store.get_csrs().iter().filter(|csr| is_leader && csr.is_pending());
            pending.for_each(|csr| self.work_queue.add(csr, self.writer.get_epoch()));
        }
    }

    fn apply_event(&mut self, event: ReflectorEvent, observer: &mut impl Observer) {
        match event {
            ReflectorEvent::Changed(state) => self.apply_state(state, observer),
            ReflectorEvent::Listed(list) => {
                for key in self.cache.finish_list(&list) {
                    self.apply_state(ObjectState::new_absent(key), observer);
                }
                self.record_list(list);
            }
            ReflectorEvent::Failed(error) => observer.on_error(&error, None),
            ReflectorEvent::HealthChanged => {}
        }
    }

    /// Lets the lists of the other kinds confirm the CSRs of the first list. The cache must hold all of `list`.
    fn record_list(&mut self, list: ListSummary) {
        if list.is_initial_csr_list {
            // No watch has delivered a CSR yet.
            self.work_queue.assign_initial_list_epoch();
        } else if self.cache.versions.get_collection(list.collection_index).collection.kind != Kind::Csr {
            self.writer.record_list(list);
        }
    }

    fn apply_state(&mut self, mut state: ObjectState, observer: &mut impl Observer) {
        if state.key.kind != Kind::Csr {
            return self.cache.apply_state(state);
        }
        let name: Arc<str> = (*state.key.name).into();
        state.object.take_if(|object| !matches!(object, Object::Csr(raw) if raw.has_kubelet_signer()));
        if let Some(Object::Csr(raw)) = &mut state.object {
            // Only `explain` reads `condition.message`.
            raw.status.terminal_condition.iter_mut().for_each(|condition| condition.message = Box::default());
        }
        let get_uid = |cache: &Cache| cache.store.get_csrs().get(&name).map(|csr| csr.spec.uid.clone());
        let previous_uid = get_uid(&self.cache);
        self.cache.apply_state(state);
        if get_uid(&self.cache) != previous_uid {
            self.work_queue.remove(&name);
        }
        self.resolve_unknown_result(&name, observer);
        let Some(csr) = self.cache.store.get_csrs().get(&name) else { return };
        if csr.is_pending() {
            // `approve` ignores CSRs created after its initial list, because they were neither named nor authorized.
            if self.was_leader && self.reflectors.is_some() {
                self.work_queue.add(csr, self.writer.get_epoch());
            }
        } else if let Some(hold) = self.work_queue.remove(&name)
            && csr.get_terminal_type() == Some(ConditionType::Approved)
            && !csr.is_approved_by_this_program()
        {
            observer.on_override(csr, &hold.codes);
        }
    }

    fn resolve_unknown_result(&mut self, name: &str, observer: &mut impl Observer) {
        // A retry that is in flight reports its own result.
        let Some(approval) = self.unresolved_approvals.get(name).filter(|_| !self.writer.is_write_in_flight(name))
        else {
            return;
        };
        match self.cache.store.get_csrs().get(name).filter(|csr| approval.is_for(csr)) {
            Some(csr) if csr.is_pending() => return,
            Some(csr) if csr.is_approved_by_this_program() => observer.on_approval(approval),
            // The signer's Failed condition hides who approved.
            Some(csr) if csr.get_terminal_type() != Some(ConditionType::Failed) => {}
            _ => observer.on_unknown_result(approval),
        }
        self.unresolved_approvals.remove(name);
    }

    fn reconcile_csr(&mut self, name: &Arc<str>, observer: &mut impl Observer) {
        let Some(csr) = self.cache.store.get_csrs().get(name) else { return };
        let mut decision = decide_csr(&self.cache.store, csr);
        if self.lookups.is_any_expired(&decision.dependencies) {
            self.lookups.evict_expired(&mut self.cache.store);
            return self.work_queue.requeue(name);
        }
        let verdict = decision.get_verdict();
        if self.work_queue.record_decision(&decision) {
            observer.on_decision(&decision);
        }
        if verdict == Verdict::Hold {
            self.reflectors.iter().for_each(Reflectors::expedite_discovery);
            self.lookups.start_fetches(&self.cache.store, std::mem::take(&mut decision.required_lookups));
        } else if verdict == Verdict::Approve
            && (self.is_dry_run || !awaits_client_approval(&self.cache.store, &decision))
        {
            self.work_queue.mark_writing(name);
            self.writer.enqueue_approval(PendingApproval::new(&decision));
        }
    }

    /// Decides the CSR again, because the store may have changed while its approval was queued.
    fn submit_approval(&mut self, pending: PendingApproval, observer: &mut impl Observer) {
        let (Cache { store, versions, .. }, name) = (&mut self.cache, pending.csr_name.clone());
        let Some((csr, write_state)) = store.get_csrs().get(&name).zip(self.work_queue.get_write_state(&name)) else {
            return self.writer.release_approval(&pending);
        };
        let decision = decide_csr(store, csr);
        let approval = Approval::from_decision(&decision, &(self.format_message)(&decision));
        let Some(approval) =
            approval.filter(|_| pending.is_for(&decision) && !self.lookups.is_any_expired(&decision.dependencies))
        else {
            self.writer.release_approval(&pending);
            return self.work_queue.requeue(&name);
        };
        match self.writer.confirm_evidence(pending, &decision, write_state.seen_epoch, store, versions) {
            Ok(None) => {}
            Ok(Some(pending)) if self.is_dry_run => {
                self.writer.release_approval(&pending);
                if self.work_queue.record_dry_run_approval(&decision) {
                    observer.on_decision(&decision);
                }
            }
            Ok(Some(pending)) => {
                let claim =
                    pending.is_client().then(|| ClaimWrite::new(store, &decision, &approval, write_state.has_claimed));
                self.writer.start_write(pending, approval, claim, store.settings.recovery.is_some(), versions);
            }
            Err(error) => {
                observer.on_error(&error, Some(&name));
                self.schedule_retry(&name, &error, false);
            }
        }
    }

    fn apply_completion(&mut self, completion: Completion, observer: &mut impl Observer) {
        match completion {
            Completion::Write(result) => self.apply_write_result(*result, observer),
            Completion::Confirmation(round) => {
                for state in self.writer.finish_confirmation(round, &mut self.cache.versions) {
                    self.apply_state(state, observer);
                }
            }
        }
    }

    fn apply_write_result(&mut self, write: WriteResult, observer: &mut impl Observer) {
        let WriteResult { pending, approval, reads, result, is_result_unknown, has_claimed } = write;
        let name = approval.name.clone();
        self.writer.release_approval(&pending);
        let is_same_csr = self.cache.store.get_csrs().get(&name).is_some_and(|csr| approval.is_for(csr));
        match &result {
            Ok(()) => {
                self.unresolved_approvals.remove(&name);
                observer.on_approval(&approval);
                if is_same_csr {
                    self.work_queue.remove(&name);
                }
            }
            Err(error) => {
                if is_result_unknown {
                    self.unresolved_approvals.insert(name.clone(), approval);
                }
                let is_retried = !is_same_csr || self.schedule_retry(&name, error, has_claimed);
                if !error.is_conflict() || !is_retried {
                    observer.on_error(error, Some(&name));
                }
            }
        }
        for read in reads {
            if let Some(state) = self.cache.versions.finish_read(read) {
                self.apply_state(state, observer);
            }
        }
        self.resolve_unknown_result(&name, observer);
    }

    /// Returns whether the CSR will be retried.
    fn schedule_retry(&mut self, name: &Arc<str>, error: &ApiError, has_claimed: bool) -> bool {
        let retry_count = self.work_queue.get_retry_count(name);
        let is_transient = error.is_conflict() || error.is_server_busy() || error.is_result_unknown();
        let is_retried = self.reflectors.is_some() || is_transient && retry_count < MAX_ONE_SHOT_RETRIES;
        let is_immediate = error.is_conflict() && retry_count < MAX_IMMEDIATE_RETRIES;
        let delay = if is_immediate { std::time::Duration::ZERO } else { get_retry_delay(retry_count, error) };
        self.work_queue.record_failure(
            name,
            is_retried.then_some(delay),
            WriteState { seen_epoch: self.writer.get_epoch(), has_claimed },
        );
        is_retried
    }
}

/// A Node that matches no host gets its serving certificate only once its client approval is confirmed and written.
fn awaits_client_approval(store: &Store, decision: &Decision) -> bool {
    decision.csr.csr_type == CsrType::Serving
        && decision.recovered_node.is_some_and(|name| !TrackingReader::new(store).is_approved_in_this_run(name))
}
