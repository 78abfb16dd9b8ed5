//! The control loop behind `approve`, `approve --wait` and `run`.
//!
//! ```text
//! reflectors ─▶ cache ─▶ work queue ─▶ approve_csr ─▶ approval writer: confirm, claim, approve
//!                 ▲                         │                 │
//!                 ├──────── lookups ◀───────┘                 │
//!                 └─────────── consistent reads and responses ┘
//! ```

mod approval_writer;
pub mod cache;
mod fair_queue;
pub mod list;
pub mod lookup;
mod lookup_cache;
mod mode;
mod observer;
mod reflector;
mod responses;
mod retry_queue;
#[cfg(any(test, feature = "test-util"))]
pub mod test_fixtures;
mod work_queue;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rules::{
    decision::{ApprovalResult, Decision, Verdict},
    model::{csr::ConditionType, lookup::Lookup, resource::Kind},
    policy::settings::Settings,
    store::{Store, object::Object},
    text,
};
use tokio::time::{Instant, timeout_at};

use self::{
    approval_writer::{ApprovalWriter, Priority, QueueKey},
    cache::{Cache, StateSource},
    list::{ListOrder, ListSummary},
    lookup::Lookups,
    lookup_cache::LookupCache,
    mode::Mode,
    reflector::{ReflectorEvent, Reflectors},
    work_queue::WorkQueue,
};
pub use self::{
    mode::{LeaderDeadline, Leadership},
    observer::Observer,
    work_queue::Hold,
};
use crate::{
    approval::Approval,
    kubernetes::{ApiError, Clusters, collection::ObjectState},
};

/// CSRs decided before the loop reads its inputs again. It bounds how long a new CSR waits behind a
/// flood.
const BATCH_SIZE: usize = 8;
/// How long stopping waits for the approvals in flight. A pod has 30 seconds by default.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// Keeps the objects and the log line small when a CSR has hundreds of SANs.
const MAX_MESSAGE_BYTES: usize = 2048;

/// Renders the evidence of an approval, for its condition and its admission record. No rule reads
/// the result.
pub type MessageFormatter = fn(&Decision) -> String;

pub struct Controller {
    mode: Mode,
    clusters: Clusters,
    cache: Cache,
    work_queue: WorkQueue,
    lookups: LookupCache,
    writer: ApprovalWriter,
    /// Approvals that failed but may have been stored, until the CSR shows whether they were.
    unresolved_approvals: BTreeMap<Arc<str>, Approval>,
    was_leader: bool,
    format_message: MessageFormatter,
}

/// A controller must be built and run inside a `LocalSet`.
impl Controller {
    /// Lists and watches the cluster, and approves.
    pub fn start(
        clusters: &Clusters,
        settings: Settings,
        lookups: Lookups,
        format_message: MessageFormatter,
    ) -> Self {
        Self::start_with_leadership(
            clusters,
            settings,
            lookups,
            format_message,
            Leadership::Always,
        )
    }

    pub fn start_with_leadership(
        clusters: &Clusters,
        settings: Settings,
        lookups: Lookups,
        format_message: MessageFormatter,
        leadership: Leadership,
    ) -> Self {
        let cache = Cache::new(clusters, settings);
        let collections = cache.select_collections(Mode::is_watched_by_writer);
        let reflectors = Reflectors::start(collections, &ListOrder::new_csrs_first());
        Self::new(
            Mode::Watch(reflectors, leadership),
            cache,
            clusters,
            lookups,
            format_message,
        )
    }

    /// Lists and watches the cluster, and only reports its decisions.
    pub fn start_dry_run(clusters: &Clusters, settings: Settings, lookups: Lookups) -> Self {
        let cache = Cache::new(clusters, settings);
        let reflectors = Reflectors::start(
            cache.select_collections(|_| true),
            &ListOrder::new_concurrent(),
        );
        Self::new(Mode::DryRun(reflectors), cache, clusters, lookups, |_| {
            String::new()
        })
    }

    /// Decides and approves only `csr_names`, on a cache that no watch updates.
    pub fn from_cache(
        cache: Cache,
        clusters: &Clusters,
        lookups: Lookups,
        format_message: MessageFormatter,
        csr_names: impl IntoIterator<Item = Arc<str>>,
    ) -> Self {
        let mut controller = Self::new(Mode::Once, cache, clusters, lookups, format_message);
        let csrs = csr_names
            .into_iter()
            .filter_map(|name| controller.cache.store.get_csrs().get(&name));
        for csr in csrs.filter(|csr| csr.is_pending()) {
            controller
                .work_queue
                .add(csr, controller.writer.get_epoch());
        }
        for list in std::mem::take(&mut controller.cache.initial_lists) {
            controller.record_list(list);
        }
        controller
    }

    fn new(
        mode: Mode,
        cache: Cache,
        clusters: &Clusters,
        lookups: Lookups,
        format_message: MessageFormatter,
    ) -> Self {
        Self {
            mode,
            clusters: clusters.clone(),
            cache,
            work_queue: WorkQueue::default(),
            lookups: LookupCache::new(lookups),
            writer: ApprovalWriter::new(clusters.main.clone()),
            unresolved_approvals: BTreeMap::new(),
            was_leader: true,
            format_message,
        }
    }

    /// Stops as [`Self::stop`] does, and lists the cluster again: the settings decide how every
    /// object is classified and indexed. It keeps what `--recover` remembers about this run.
    pub async fn replace_settings(
        &mut self,
        settings: Settings,
        lookups: Lookups,
        observer: &mut impl Observer,
    ) {
        self.stop(observer).await;
        let mut successor = match &self.mode {
            Mode::Once => unreachable!("`approve` reads its settings once"),
            Mode::Watch(_, leadership) => Self::start_with_leadership(
                &self.clusters,
                settings,
                lookups,
                self.format_message,
                leadership.clone(),
            ),
            Mode::DryRun(_) => Self::start_dry_run(&self.clusters, settings, lookups),
        };
        successor
            .cache
            .store
            .inherit_node_recovery(&self.cache.store);
        *self = successor;
    }

    pub fn get_store(&self) -> &Store {
        self.cache.get_store()
    }

    pub fn into_store(self) -> Store {
        self.cache.into_store()
    }

    /// Why the store cannot be trusted now, if it cannot.
    pub fn get_sync_error(&self) -> Option<String> {
        self.mode.get_reflectors()?.get_sync_error()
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
        self.mode.is_leader()
    }

    fn is_synced(&self) -> bool {
        self.mode.get_reflectors().is_none_or(Reflectors::is_synced)
    }

    pub fn can_decide(&self) -> bool {
        self.is_leader() && self.is_synced()
    }

    pub fn list_holds(&self) -> impl Iterator<Item = (&Arc<str>, &Hold)> {
        self.work_queue.list_holds()
    }

    /// The CSRs that pass every rule but whose approval keeps failing, each with its last error.
    pub fn list_failures(&self) -> impl Iterator<Item = (&Arc<str>, &ApiError)> {
        self.work_queue.list_failures()
    }

    /// Waits for an input and does a bounded amount of work. Safe to cancel.
    pub async fn run_step(&mut self, observer: &mut impl Observer) {
        let has_work = self.can_decide()
            && (self.work_queue.has_queued() || self.find_ready_priority().is_some());
        // The inputs that a flood can keep ready come last.
        tokio::select! {
            biased;
            name = self.work_queue.wait_for_due_retry() => self.work_queue.requeue(&name),
            event = self.lookups.wait_for_event() => {
                self.lookups.apply_event(event, &mut self.cache.store, |key| self.work_queue.has_dependents(key));
            }
            response = self.writer.wait_for_response() => self.apply_response(response, observer),
            event = self.mode.wait_for_event() => event.into_iter().for_each(|event| self.apply_event(event, observer)),
            () = tokio::task::yield_now(), if has_work => {}
        }
        // Evidence that has already arrived comes before any decision.
        for _ in 0..reflector::CHANNEL_CAPACITY {
            let Some(event) = self.mode.take_event() else {
                break;
            };
            self.apply_event(event, observer);
        }
        while let Some(response) = self.writer.take_response() {
            self.apply_response(response, observer);
        }
        self.follow_leadership();
        if !self.is_synced() {
            return;
        }
        self.work_queue
            .enqueue_dependents(&self.cache.store.apply_pending_changes());
        if self.is_leader() {
            self.process_batch(observer);
        }
    }

    fn process_batch(&mut self, observer: &mut impl Observer) {
        for _ in 0..BATCH_SIZE {
            let Some(name) = self.work_queue.pop() else {
                break;
            };
            self.reconcile_csr(&name, observer);
        }
        for _ in 0..BATCH_SIZE {
            let Some(priority) = self.find_ready_priority() else {
                break;
            };
            let Some((queue_key, name)) = self.writer.pop_ready_approval(priority) else {
                break;
            };
            self.advance_approval(&queue_key, &name, observer);
        }
        self.writer.start_round(&self.cache);
    }

    /// Starts no other call, not even the approval of a CSR whose claim is in flight. Waits a few
    /// seconds for the approvals in flight, and reports each.
    pub async fn stop(&mut self, observer: &mut impl Observer) {
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.writer.list_sent_approvals().next().is_some() {
            let Ok(response) = timeout_at(deadline, self.writer.wait_for_response()).await else {
                break;
            };
            self.apply_response(response, observer);
        }
        let mut unknown_results = std::mem::take(&mut self.unresolved_approvals);
        unknown_results.extend(
            self.writer
                .list_sent_approvals()
                .map(|sent| (sent.name.clone(), sent.clone())),
        );
        unknown_results
            .values()
            .for_each(|approval| observer.on_unknown_result(approval));
    }

    fn find_ready_priority(&self) -> Option<Priority> {
        // A CSR that is not decided yet may be some host's newest.
        let older_serving = (!self.work_queue.has_queued()).then_some(Priority::OlderServing);
        let mut priorities = [Priority::Serving, Priority::Client]
            .into_iter()
            .chain(older_serving);
        priorities.find(|priority| self.writer.has_ready_approval(*priority))
    }

    /// A standby queues nothing, and a new leader decides every pending CSR.
    fn follow_leadership(&mut self) {
        let is_leader = self.is_leader();
        if std::mem::replace(&mut self.was_leader, is_leader) == is_leader {
            return;
        }
        self.work_queue = WorkQueue::default();
        if is_leader {
            for csr in self
                .cache
                .store
                .get_csrs()
                .iter()
                .filter(|csr| csr.is_pending())
            {
                self.work_queue.add(csr, self.writer.get_epoch());
            }
        }
    }

    /// After a restore of etcd, a watch may wait without an error for a version of the future.
    fn list_cluster_again(&mut self, observer: &mut impl Observer) {
        let Mode::Watch(reflectors, _) = &mut self.mode else {
            return;
        };
        let collections = self.cache.select_collections(Mode::is_watched_by_writer);
        *reflectors = Reflectors::start(collections, &ListOrder::new_concurrent());
        let states = self
            .cache
            .clear_collections(|kind| !Mode::is_watched_by_writer(kind));
        for state in states {
            self.apply_state(state, StateSource::List, observer);
        }
    }

    fn apply_event(&mut self, event: ReflectorEvent, observer: &mut impl Observer) {
        match event {
            ReflectorEvent::Changed(state) => {
                self.apply_state(state, StateSource::Update, observer);
            }
            ReflectorEvent::ListItem(state) => self.apply_state(state, StateSource::List, observer),
            ReflectorEvent::Listed(list) => {
                for state in self.cache.finish_list(&list) {
                    self.apply_state(state, StateSource::List, observer);
                }
                self.record_list(list);
            }
            ReflectorEvent::Failed(error) => observer.on_error(&error, None),
            ReflectorEvent::HealthChanged => {}
        }
    }

    /// Lets the lists of the other kinds confirm the CSRs of the first list. The cache must hold
    /// all of `list`.
    fn record_list(&mut self, list: ListSummary) {
        if list.is_initial_csr_list {
            // No watch has delivered a CSR yet.
            self.work_queue.assign_initial_list_epoch();
        } else if list.api_version.is_some()
            && self.cache.collections[list.collection_index].kind != Kind::Csr
        {
            self.writer.record_list(list, &self.cache.versions);
        }
    }

    fn apply_state(
        &mut self,
        mut state: ObjectState,
        source: StateSource,
        observer: &mut impl Observer,
    ) {
        if state.key.kind != Kind::Csr {
            return self.cache.apply_state(state, source);
        }
        let name: Arc<str> = (*state.key.name).into();
        state
            .object
            .take_if(|object| !matches!(object, Object::Csr(raw) if raw.has_kubelet_signer()));
        if let Some(Object::Csr(raw)) = &mut state.object {
            // Only `explain` reads `condition.message`.
            raw.status
                .terminal_condition
                .iter_mut()
                .for_each(|condition| condition.message = Box::default());
        }
        let get_uid = |cache: &Cache| {
            cache
                .store
                .get_csrs()
                .get(&name)
                .map(|csr| csr.spec.uid.clone())
        };
        let previous_uid = get_uid(&self.cache);
        self.cache.apply_state(state, source);
        if get_uid(&self.cache) != previous_uid {
            self.work_queue.remove(&name);
        }
        self.resolve_unknown_result(&name, observer);
        let Some(csr) = self.cache.store.get_csrs().get(&name) else {
            return;
        };
        if csr.is_pending() {
            // `approve` ignores CSRs created after its list: they were neither named nor
            // authorized.
            if self.was_leader && !matches!(self.mode, Mode::Once) {
                self.work_queue.add(csr, self.writer.get_epoch());
            }
        } else if let Some(hold) = self.work_queue.remove(&name)
            && csr.get_terminal_type() == Some(ConditionType::Approved)
            && !csr.is_approved_by_this_program()
        {
            observer.on_override(csr, &hold.codes);
        }
    }

    fn reconcile_csr(&mut self, name: &Arc<str>, observer: &mut impl Observer) {
        let Some(result) = self.cache.store.approve_csr(name) else {
            return;
        };
        let decision = result.get_decision();
        if self.lookups.is_any_expired(&decision.dependencies) {
            self.lookups.evict_expired(&mut self.cache.store);
            return self.work_queue.requeue(name);
        }
        self.work_queue.record_decision(decision);
        match (&result, &self.mode) {
            (ApprovalResult::NotApproved(_), _) | (_, Mode::DryRun(_)) => {
                // While a lookup is in flight, the reasons are not final.
                if decision.required_lookups.is_empty() && self.work_queue.mark_reported(decision) {
                    observer.on_decision(decision);
                }
            }
            // It is reported when it is written: its confirmation may still bring back a hold.
            (ApprovalResult::Approved(approved), _) => {
                self.work_queue.mark_approving(name);
                self.writer.enqueue_approval(approved);
            }
            (ApprovalResult::AwaitingClientApproval(_), _) => {}
        }
        if decision.get_verdict() == Verdict::Hold {
            self.mode
                .get_reflectors()
                .into_iter()
                .for_each(Reflectors::expedite_discovery);
            self.lookups
                .start_fetches(&self.cache.store, decision.required_lookups.clone());
        }
    }

    /// Decides the CSR again, because the store may have changed since its approval's last step.
    fn advance_approval(
        &mut self,
        queue_key: &QueueKey,
        name: &Arc<str>,
        observer: &mut impl Observer,
    ) {
        let Some(history) = self.work_queue.get_approval_history(name) else {
            return self.writer.cancel_approval(queue_key);
        };
        match self.cache.store.approve_csr(name) {
            Some(ApprovalResult::Approved(approved))
                if QueueKey::new(&approved) == *queue_key
                    && !self
                        .lookups
                        .is_any_expired(&approved.get_decision().dependencies) =>
            {
                let message = text::truncate_text(
                    &(self.format_message)(approved.get_decision()),
                    MAX_MESSAGE_BYTES,
                );
                let result = self.writer.advance_approval(
                    queue_key,
                    approved,
                    message,
                    history,
                    &self.cache,
                );
                if let Err(error) = result {
                    self.writer.cancel_approval(queue_key);
                    self.handle_failure(name, &error, observer);
                }
            }
            _ => {
                self.writer.cancel_approval(queue_key);
                self.work_queue.requeue(name);
            }
        }
    }
}
