//! Warning Events on CSRs that are held or cannot be approved: rate-limited, and off the approval
//! path. kube's `Recorder` does neither, and it drops a changed note as a repeat.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use analysis::{
    decision_text::{format_summary, list_remedies},
    diagnosis::ApprovalFailures,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    Resource,
    api::{
        certificates::v1::CertificateSigningRequest, core::v1::ObjectReference, events::v1::Event,
    },
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use rules::{
    decision::{Decision, decide_csr},
    model::index::hash_value,
    store::Store,
    text,
};
use serde::de::IgnoredAny;
use tokio::{task::JoinSet, time::Instant};
use writer::kubernetes::{
    ApiClient, ApiError, ResourcePath, WRITE_TIMEOUT, backoff::get_retry_delay,
};

/// The service sends five batches a second.
const BATCH_SIZE: usize = 2;
const MAX_IN_FLIGHT: usize = 10;
/// Under a flood, the log and the metrics report the rest.
const MAX_QUEUE_LENGTH: usize = 20_000;
/// The API server's limits.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;
/// By default the API server deletes an Event after an hour.
const RENEW_INTERVAL: SignedDuration = SignedDuration::from_mins(45);
const RENEW_SCAN_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// A hold is rendered when it is sent, so one that has cleared by then is never reported.
enum QueuedEvent {
    Hold(Arc<str>),
    Override { csr_name: Arc<str>, note: String },
    Failure { csr_name: Arc<str>, note: String },
}

/// Events on CSRs that match a host go before those of unknown requestors.
#[derive(Clone, Copy)]
pub(super) enum Priority {
    High,
    Low,
}

pub(crate) struct EventRecorder {
    client: ApiClient,
    instance: String,
    high_priority: VecDeque<QueuedEvent>,
    low_priority: VecDeque<QueuedEvent>,
    queued_holds: HashSet<Arc<str>>,
    in_flight: JoinSet<Result<(), (QueuedEvent, ApiError)>>,
    retry_count: usize,
    backoff_until: Instant,
    scanned_at: Timestamp,
}

impl EventRecorder {
    pub(crate) fn new(client: ApiClient, identity: &str) -> Self {
        Self {
            client,
            instance: text::truncate_text(identity, MAX_INSTANCE_BYTES),
            high_priority: VecDeque::new(),
            low_priority: VecDeque::new(),
            queued_holds: HashSet::new(),
            in_flight: JoinSet::new(),
            retry_count: 0,
            backoff_until: Instant::now(),
            scanned_at: Timestamp::now(),
        }
    }

    pub(super) fn enqueue_hold(&mut self, csr_name: &Arc<str>, priority: Priority) {
        let queue = match priority {
            Priority::High => &mut self.high_priority,
            Priority::Low => &mut self.low_priority,
        };
        if queue.len() < MAX_QUEUE_LENGTH && self.queued_holds.insert(csr_name.clone()) {
            queue.push_back(QueuedEvent::Hold(csr_name.clone()));
        }
    }

    pub(super) fn enqueue_override(&mut self, csr_name: &Arc<str>, note: String) {
        if self.high_priority.len() < MAX_QUEUE_LENGTH {
            self.high_priority.push_front(QueuedEvent::Override {
                csr_name: csr_name.clone(),
                note,
            });
        }
    }

    pub(super) fn enqueue_failure(&mut self, csr_name: &Arc<str>, error: &ApiError) {
        if self.high_priority.len() < MAX_QUEUE_LENGTH {
            self.high_priority.push_back(QueuedEvent::Failure {
                csr_name: csr_name.clone(),
                note: error.to_string(),
            });
        }
    }

    /// Queues the holds and the failures whose last Event is about to expire.
    pub(super) fn renew_events<'a>(
        &mut self,
        store: &Store,
        held_names: impl Iterator<Item = &'a Arc<str>>,
        failures: impl Iterator<Item = (&'a Arc<str>, &'a ApiError)>,
        now: Timestamp,
    ) {
        if now.duration_since(self.scanned_at).abs() < RENEW_SCAN_INTERVAL {
            return;
        }
        let scanned_at = std::mem::replace(&mut self.scanned_at, now);
        let is_due = |csr_name: &str| {
            let created_at = store
                .get_csrs()
                .get(csr_name)
                .and_then(|csr| csr.spec.created_at);
            count_renewals(created_at, scanned_at) != count_renewals(created_at, now)
        };
        for csr_name in held_names.filter(|csr_name| is_due(csr_name)) {
            self.enqueue_hold(csr_name, Priority::Low);
        }
        for (csr_name, error) in failures.filter(|(csr_name, _)| is_due(csr_name)) {
            self.enqueue_failure(csr_name, error);
        }
    }

    /// Returns the errors of finished writes, and queues those Events again.
    pub(super) fn collect_errors(&mut self) -> Vec<ApiError> {
        let mut errors = Vec::new();
        while let Some(joined) = self.in_flight.try_join_next() {
            let Ok(Err((event, error))) = joined else {
                self.retry_count = 0;
                continue;
            };
            self.backoff_until = Instant::now() + get_retry_delay(self.retry_count, &error);
            self.retry_count += 1;
            if !matches!(error.get_status_code(), Some(400 | 422)) {
                self.low_priority.push_back(event);
            }
            errors.push(error);
        }
        errors
    }

    pub(super) fn send_batch(&mut self, store: &Store, now: Timestamp) {
        let mut capacity = BATCH_SIZE.min(MAX_IN_FLIGHT.saturating_sub(self.in_flight.len()));
        while capacity > 0
            && self.backoff_until <= Instant::now()
            && let Some(queued) = self
                .high_priority
                .pop_front()
                .or_else(|| self.low_priority.pop_front())
        {
            let Some(event) = self.build_event(store, &queued, now) else {
                continue;
            };
            // Events about cluster-scoped objects go to `default`.
            let (client, call) = (
                self.client.clone(),
                ResourcePath::from_type::<Event>("default").create(&event),
            );
            capacity -= 1;
            self.in_flight.spawn(async move {
                match client.send::<IgnoredAny>(call, WRITE_TIMEOUT).await {
                    Err(error) if error.get_status_code() != Some(409) => Err((queued, error)),
                    _ => Ok(()),
                }
            });
        }
    }

    fn build_event(
        &mut self,
        store: &Store,
        queued: &QueuedEvent,
        now: Timestamp,
    ) -> Option<Event> {
        let (QueuedEvent::Hold(csr_name)
        | QueuedEvent::Override { csr_name, .. }
        | QueuedEvent::Failure { csr_name, .. }) = queued;
        self.queued_holds.remove(csr_name);
        let csr = store.get_csrs().get(csr_name)?;
        let (reason, note) = match queued {
            QueuedEvent::Override { note, .. } => ("HoldOverridden", note.clone()),
            QueuedEvent::Failure { .. } if !csr.is_pending() => return None,
            QueuedEvent::Failure { note, .. } => (ApprovalFailures::EVENT_REASON, note.clone()),
            QueuedEvent::Hold(_) => format_hold_note(&decide_csr(store, csr))?,
        };
        // A CSR's name need not be a valid Event name. This one is the same after a restart or a
        // change of leader, so the API server refuses the duplicate.
        let name_hash = hash_value(&(
            &csr.spec.uid,
            reason,
            &note,
            count_renewals(csr.spec.created_at, now),
        ));
        Some(Event {
            metadata: ObjectMeta {
                name: Some(format!("csr-{name_hash:016x}")),
                ..ObjectMeta::default()
            },
            regarding: Some(ObjectReference {
                api_version: Some(CertificateSigningRequest::API_VERSION.into()),
                kind: Some(CertificateSigningRequest::KIND.into()),
                name: Some(csr_name.to_string()),
                uid: Some(csr.spec.uid.to_string()),
                ..ObjectReference::default()
            }),
            event_time: Some(MicroTime(k8s_openapi::jiff::Timestamp::now())),
            type_: Some("Warning".into()),
            action: Some("Review".into()),
            reason: Some(reason.into()),
            note: Some(text::truncate_text(&note, MAX_NOTE_BYTES)),
            reporting_controller: Some("metal-csr-approver".into()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        })
    }
}

/// How many times [`RENEW_INTERVAL`] has passed between a CSR's creation and `now`.
fn count_renewals(created_at: Option<Timestamp>, now: Timestamp) -> i64 {
    now.duration_since(created_at.unwrap_or(Timestamp::UNIX_EPOCH))
        .as_secs()
        / RENEW_INTERVAL.as_secs()
}

/// The first reason's code, and a note whose remedy is complete or omitted: a truncated command is
/// unsafe to run.
fn format_hold_note(decision: &Decision) -> Option<(&'static str, String)> {
    let code = *decision.list_codes().first()?;
    let remedy = list_remedies(decision)
        .into_iter()
        .next()
        .filter(|remedy| remedy.len() < MAX_NOTE_BYTES * 2 / 3);
    let remedy = remedy
        .unwrap_or_else(|| "For the remedy, run metal-csr-approver explain on this CSR.".into());
    let summary = text::truncate_text(&format_summary(decision), MAX_NOTE_BYTES - remedy.len() - 1);
    Some((code.into(), format!("{summary} {remedy}")))
}

#[cfg(test)]
mod tests;
