//! Tracks the pending CSRs and which of them need a decision. A decision stands until one of its
//! dependencies changes.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use jiff::Timestamp;
use rules::{
    decision::{Attempt, Code, Decision, Verdict},
    model::{
        csr::{Csr, CsrKind},
        index::{Index, IndexKey, IndexKeyHash, hash_value},
    },
};
use slab::Slab;
use tokio::time::Instant;
use tokio_util::time::DelayQueue;

use super::{fair_queue::FairQueue, retry_queue::RetryQueue};
use crate::{approval::confirm::Epoch, kubernetes::ApiError};

/// After this many decisions in a row with the same result, a CSR waits between decisions.
/// Otherwise N approvals for a host would decide its N held CSRs N times each.
const MAX_UNTHROTTLED_REPEATS: u8 = 4;
const MIN_THROTTLE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_THROTTLE_INTERVAL: Duration = Duration::from_secs(30);
/// The wait grows with the number of the requestor's CSRs that depend on the changed object, which
/// bounds their CPU use.
const THROTTLE_PER_DEPENDENT: Duration = Duration::from_millis(10);
/// Entries of removed CSRs that the queue may hold, beyond one per tracked CSR, before it is
/// rebuilt.
const MAX_STALE_ENTRIES: usize = 1024;

pub struct Hold {
    pub kind: CsrKind,
    pub codes: Box<[Code]>,
    pub created_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Decided,
    Queued,
    /// The approval writer has it.
    Approving,
    /// In `delayed` or `retries`, after a failed approval or because it is throttled.
    Backoff,
}

/// What a CSR's approval remembers from one attempt to the next.
#[derive(Clone, Copy)]
pub(super) struct ApprovalHistory {
    /// Only a read that started in a later epoch confirms its approval.
    pub seen_epoch: Epoch,
    pub attempt: Attempt,
}

/// When a failed approval is tried again.
#[derive(Clone, Copy)]
pub(super) enum Retry {
    Never,
    After(Duration),
    /// After the delay, and in turn with the other approvals that keep failing alike.
    Paced(Duration),
}

struct Item {
    name: Arc<str>,
    requestor_hash: u64,
    /// Of the host in its last decision. `None` until it is decided.
    host_hash: Option<u64>,
    phase: Phase,
    history: ApprovalHistory,
    dependencies: Box<[IndexKeyHash]>,
    /// Of the last decision that was reported.
    reasons_hash: Option<u64>,
    hold: Option<Box<Hold>>,
    /// The last error of an approval that keeps failing.
    failure: Option<Box<ApiError>>,
    decided_at: Instant,
    repeat_count: u8,
    retry_count: u8,
}

/// The requestor, and the host once a CSR has been decided. A legitimate client CSR shares its
/// requestor with any flood of client CSRs, but it does not wait for other hosts' CSRs to be
/// decided again.
type QueueKey = (u64, Option<u64>);

#[derive(Default)]
pub(super) struct WorkQueue {
    items: Slab<Item>,
    slots_by_name: HashMap<Arc<str>, usize>,
    dependents: Index,
    /// Slots. One whose item was removed, or is no longer `Queued`, is skipped.
    queue: FairQueue<QueueKey, usize>,
    queue_length: usize,
    delayed: DelayQueue<Arc<str>>,
    retries: RetryQueue,
}

impl WorkQueue {
    /// Tracks a pending CSR, unless it is tracked already.
    pub(super) fn add(&mut self, csr: &Csr, seen_epoch: Epoch) {
        if self.slots_by_name.contains_key(&csr.name) {
            return;
        }
        // Nothing is popped while a watch is broken, but CSRs still come and go.
        if self.queue_length > self.items.len() + MAX_STALE_ENTRIES {
            (self.queue, self.queue_length) = Default::default();
            let queued: Vec<_> = self
                .items
                .iter()
                .filter(|(_, item)| item.phase == Phase::Queued)
                .map(|(slot, _)| slot)
                .collect();
            queued.into_iter().for_each(|slot| self.enqueue(slot));
        }
        let slot = self.items.insert(Item {
            name: csr.name.clone(),
            requestor_hash: hash_value(&csr.spec.username),
            phase: Phase::Queued,
            history: ApprovalHistory {
                seen_epoch,
                attempt: Attempt::NotRecorded,
            },
            host_hash: None,
            dependencies: Box::default(),
            reasons_hash: None,
            hold: None,
            failure: None,
            decided_at: Instant::now(),
            repeat_count: 0,
            retry_count: 0,
        });
        self.slots_by_name.insert(csr.name.clone(), slot);
        self.enqueue(slot);
    }

    pub(super) fn assign_initial_list_epoch(&mut self) {
        self.items
            .iter_mut()
            .for_each(|(_, item)| item.history.seen_epoch = Epoch::INITIAL_CSR_LIST);
    }

    /// Stops tracking a CSR, and returns its hold if it had one.
    pub(super) fn remove(&mut self, name: &str) -> Option<Box<Hold>> {
        let slot = self.slots_by_name.remove(name)?;
        let item = self.items.remove(slot);
        self.dependents.remove(&item.dependencies, slot);
        if let Some(error) = &item.failure {
            self.retries.record_resolved(error);
        }
        item.hold
    }

    fn enqueue(&mut self, slot: usize) {
        let item = &mut self.items[slot];
        item.phase = Phase::Queued;
        self.queue.push((item.requestor_hash, item.host_hash), slot);
        self.queue_length += 1;
    }

    pub(super) fn requeue(&mut self, name: &str) {
        if let Some(&slot) = self
            .slots_by_name
            .get(name)
            .filter(|slot| self.items[**slot].phase != Phase::Queued)
        {
            self.enqueue(slot);
        }
    }

    /// Queues every CSR whose decision read one of `changes`.
    pub(super) fn enqueue_dependents(&mut self, changes: &HashSet<IndexKeyHash>) {
        let mut changes: Vec<_> = changes.iter().collect();
        // So that the order of decisions is repeatable.
        changes.sort_unstable();
        for key in changes {
            let slots: Vec<usize> = self.dependents.get(*key).collect();
            // Only an operator changes what every decision depends on.
            let is_throttled = *key != IndexKey::Everything.to_hash();
            let mut counts_by_requestor: HashMap<u64, u32> = HashMap::new();
            slots.iter().for_each(|slot| {
                *counts_by_requestor
                    .entry(self.items[*slot].requestor_hash)
                    .or_default() += 1;
            });
            for slot in slots {
                let item = &mut self.items[slot];
                if item.phase != Phase::Decided {
                    continue;
                }
                let interval = (THROTTLE_PER_DEPENDENT * counts_by_requestor[&item.requestor_hash])
                    .clamp(MIN_THROTTLE_INTERVAL, MAX_THROTTLE_INTERVAL);
                if is_throttled
                    && item.repeat_count >= MAX_UNTHROTTLED_REPEATS
                    && item.decided_at.elapsed() < interval
                {
                    item.phase = Phase::Backoff;
                    self.delayed
                        .insert_at(item.name.clone(), item.decided_at + interval);
                } else {
                    self.enqueue(slot);
                }
            }
        }
    }

    pub(super) fn has_dependents(&self, key: IndexKeyHash) -> bool {
        self.dependents.get(key).next().is_some()
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        let may_have_backoff = !self.delayed.is_empty() || !self.retries.is_empty();
        let has_backoff = || {
            may_have_backoff
                && self
                    .items
                    .iter()
                    .any(|(_, item)| item.phase == Phase::Backoff)
        };
        !self.has_queued() && !has_backoff()
    }

    /// The next CSR to decide.
    pub(super) fn pop(&mut self) -> Option<Arc<str>> {
        loop {
            let slot = self.queue.pop()?;
            self.queue_length -= 1;
            if let Some(item) = self
                .items
                .get_mut(slot)
                .filter(|item| item.phase == Phase::Queued)
            {
                item.phase = Phase::Decided;
                return Some(item.name.clone());
            }
        }
    }

    /// Records what `decision` depends on, and its hold.
    pub(super) fn record_decision(&mut self, decision: &Decision) {
        let csr = decision.csr;
        let Some(&slot) = self.slots_by_name.get(&csr.name) else {
            return;
        };
        let item = &mut self.items[slot];
        if *item.dependencies != *decision.dependencies {
            self.dependents.remove(&item.dependencies, slot);
            item.dependencies = decision.dependencies.as_slice().into();
            self.dependents.insert(&item.dependencies, slot);
        }
        item.host_hash = Some(hash_value(
            &decision.host.map(|host| &host.get_primary_record().key),
        ));
        if decision.get_verdict() != Verdict::Approve {
            // Only a later change can turn this CSR's verdict to `Approve`, so the lists at
            // start-up must not confirm it.
            item.history.seen_epoch = item.history.seen_epoch.max(Epoch::default());
            if let Some(error) = item.failure.take() {
                self.retries.record_resolved(&error);
            }
        }
        // While a lookup is in flight, the reasons are not final.
        if decision.required_lookups.is_empty() {
            item.hold = (decision.get_verdict() == Verdict::Hold).then(|| {
                Box::new(Hold {
                    kind: csr.csr_type.get_kind(),
                    codes: decision.list_codes().into(),
                    created_at: csr.spec.created_at,
                })
            });
        }
    }

    /// Returns whether the reasons of `decision` differ from those that were last reported.
    pub(super) fn mark_reported(&mut self, decision: &Decision) -> bool {
        let Some(item) = self.get_item_mut(&decision.csr.name) else {
            return false;
        };
        let reasons_hash = decision.hash_reasons();
        let is_changed = item.reasons_hash.replace(reasons_hash) != Some(reasons_hash);
        item.repeat_count = if is_changed {
            0
        } else {
            item.repeat_count.saturating_add(1)
        };
        item.decided_at = Instant::now();
        is_changed
    }

    fn get_item(&self, name: &str) -> Option<&Item> {
        self.slots_by_name.get(name).map(|slot| &self.items[*slot])
    }

    fn get_item_mut(&mut self, name: &str) -> Option<&mut Item> {
        self.slots_by_name
            .get(name)
            .map(|slot| &mut self.items[*slot])
    }

    pub(super) fn mark_approving(&mut self, name: &str) {
        if let Some(item) = self.get_item_mut(name) {
            item.phase = Phase::Approving;
        }
    }

    pub(super) fn mark_claimed(&mut self, name: &str) {
        if let Some(item) = self.get_item_mut(name) {
            item.history.attempt = Attempt::Recorded;
        }
    }

    /// `None` unless the CSR is marked as approving.
    pub(super) fn get_approval_history(&self, name: &str) -> Option<ApprovalHistory> {
        self.get_item(name)
            .filter(|item| item.phase == Phase::Approving)
            .map(|item| item.history)
    }

    pub(super) fn get_retry_count(&self, name: &str) -> usize {
        self.get_item(name)
            .map_or(0, |item| item.retry_count.into())
    }

    /// Takes a CSR back from the approval writer. Only reads after `epoch` confirm its retry.
    pub(super) fn record_failure(
        &mut self,
        name: &Arc<str>,
        error: &ApiError,
        retry: Retry,
        epoch: Epoch,
    ) {
        let Some(&slot) = self.slots_by_name.get(name) else {
            return;
        };
        let item = &mut self.items[slot];
        item.retry_count = item.retry_count.saturating_add(1);
        item.history.seen_epoch = epoch;
        item.phase = Phase::Backoff;
        match retry {
            Retry::Never => item.phase = Phase::Decided,
            Retry::After(delay) => _ = self.delayed.insert(name.clone(), delay),
            Retry::Paced(delay) => {
                item.failure = Some(Box::new(error.clone()));
                self.retries.push(name.clone(), error, delay);
            }
        }
    }

    /// Waits for a CSR's delay to end, for ever if none is delayed. Safe to cancel.
    pub(super) async fn wait_for_due_retry(&mut self) -> Arc<str> {
        loop {
            let name = tokio::select! {
                biased;
                Some(due) = self.delayed.next() => due.into_inner(),
                name = self.retries.wait_for_due() => name,
            };
            if self
                .get_item(&name)
                .is_some_and(|item| item.phase == Phase::Backoff)
            {
                return name;
            }
        }
    }

    pub(super) fn get_failure(&self, name: &str) -> Option<&ApiError> {
        self.get_item(name)?.failure.as_deref()
    }

    pub(super) fn list_failures(&self) -> impl Iterator<Item = (&Arc<str>, &ApiError)> {
        self.items
            .iter()
            .filter_map(|(_, item)| Some((&item.name, item.failure.as_deref()?)))
    }

    pub(super) fn list_holds(&self) -> impl Iterator<Item = (&Arc<str>, &Hold)> {
        self.items
            .iter()
            .filter_map(|(_, item)| Some((&item.name, item.hold.as_deref()?)))
    }
}

#[cfg(test)]
mod tests;
