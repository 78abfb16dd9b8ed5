//! The audit log: one line per decision, with its metrics and Event.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc, time::Duration};

use analysis::decision_text::{format_reason_labels, format_summary, list_remedies};
use jiff::Timestamp;
use rules::{
    decision::{Code, Decision, Verdict},
    model::{csr::Csr, name::Name},
    text,
};
use tokio::time::Instant;
use writer::{
    approval::Approval,
    controller::{Controller, Observer},
    kubernetes::ApiError,
};

use super::{
    admin::HealthStatus,
    events::{EventRecorder, Priority},
    metrics::Metrics,
};

/// One error is logged at most this often, however often it recurs.
const ERROR_LOG_INTERVAL: Duration = Duration::from_secs(30);

/// Counts every failed call, and logs each distinct error once per [`ERROR_LOG_INTERVAL`].
pub(crate) struct ErrorLog {
    metrics: Arc<Metrics>,
    logged_at: RefCell<HashMap<Option<(String, u16)>, Instant>>,
}

impl ErrorLog {
    pub(crate) fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            logged_at: RefCell::default(),
        }
    }

    pub(crate) fn report_error(&self, error: &ApiError) {
        self.metrics.count_error(error);
        // An unreachable server fails every call alike, so errors without a status share one entry.
        let key = error
            .get_status_code()
            .map(|code| (error.operation.to_string(), code));
        let mut logged_at = self.logged_at.borrow_mut();
        logged_at.retain(|_, time| time.elapsed() < ERROR_LOG_INTERVAL);
        logged_at.entry(key).or_insert_with(|| {
            tracing::error!(error = error.to_string(), "API call failed");
            Instant::now()
        });
    }
}

pub(crate) struct AuditLog {
    metrics: Arc<Metrics>,
    /// `None` in a dry run.
    events: Option<EventRecorder>,
    errors: Rc<ErrorLog>,
    /// Whether the controller was synced, and whether it led, when that was last logged.
    logged_status: Option<(bool, bool)>,
}

impl AuditLog {
    pub(crate) fn new(
        metrics: Arc<Metrics>,
        events: Option<EventRecorder>,
        errors: Rc<ErrorLog>,
    ) -> Self {
        Self {
            metrics,
            events,
            errors,
            logged_status: None,
        }
    }

    /// Updates the gauges, sends some Events, and returns the status for the probes.
    pub(crate) fn publish_status(&mut self, controller: &Controller) -> HealthStatus {
        let (sync_error, is_leader) = (controller.get_sync_error(), controller.is_leader());
        let status = (sync_error.is_none(), is_leader);
        if self.logged_status.replace(status) != Some(status) {
            let hosts = controller.get_store().get_inventory().list_hosts().count();
            match (&sync_error, is_leader) {
                (Some(why), _) => tracing::info!(why, "approving nothing"),
                (None, true) if self.events.is_none() => {
                    tracing::info!(hosts, "synced, deciding without writing");
                }
                (None, true) => tracing::info!(hosts, "synced, approving"),
                (None, false) => tracing::info!("synced, standing by"),
            }
        }
        self.metrics.update_gauges(controller);
        if let Some(events) = &mut self.events {
            events
                .collect_errors()
                .iter()
                .for_each(|error| self.errors.report_error(error));
            if controller.can_decide() {
                events.renew_events(
                    controller.get_store(),
                    controller.list_holds().map(|(name, _)| name),
                    controller.list_failures(),
                    Timestamp::now(),
                );
                events.send_batch(controller.get_store(), Timestamp::now());
            }
        }
        HealthStatus {
            published_at: Instant::now(),
            unready_reason: sync_error,
        }
    }
}

/// Logs `$first_fields`, then the fields of `$approval`.
macro_rules! log_approval {
    ($level:expr, $approval:expr, $message:literal, $($first_fields:tt)*) => {
        tracing::event!(
            $level,
            $($first_fields)*
            csr = text::escape_text(&$approval.name),
            kind = %$approval.kind,
            node = $approval.node.as_str(),
            host = $approval.host,
            requestor = text::escape_text(&$approval.requestor),
            detail = $approval.message,
            $message
        )
    };
}

impl Observer for AuditLog {
    fn on_decision(&mut self, decision: &Decision) {
        let (csr, verdict) = (decision.csr, decision.get_verdict());
        tracing::info!(
            verdict = %verdict,
            csr = text::escape_text(&csr.name),
            kind = %csr.csr_type.get_kind(),
            node = csr.node.as_ref().map(Name::as_str),
            host = decision.host.map(ToString::to_string),
            requestor = text::escape_text(&csr.spec.username),
            reasons = (verdict != Verdict::Approve).then(|| format_reason_labels(decision)),
            detail = format_summary(decision),
            remedy = (verdict == Verdict::Hold).then(|| list_remedies(decision).join(" ")),
            dry_run = self.events.is_none().then_some(true),
            "decision"
        );
        self.metrics
            .count_decision(csr.csr_type.get_kind(), verdict, &decision.list_codes());
        if let Some(events) = &mut self.events
            && verdict == Verdict::Hold
        {
            let matches_host = decision.host.is_some() || !decision.candidate_hosts.is_empty();
            events.enqueue_hold(
                &csr.name,
                if matches_host {
                    Priority::High
                } else {
                    Priority::Low
                },
            );
        }
    }

    fn on_approval(&mut self, approval: &Approval) {
        log_approval!(tracing::Level::INFO, approval, "decision", verdict = %Verdict::Approve,);
        self.metrics.count_approval(
            approval.kind,
            Timestamp::now().duration_since(approval.created_at),
        );
    }

    fn on_unknown_result(&mut self, approval: &Approval) {
        log_approval!(
            tracing::Level::WARN,
            approval,
            "approval sent, result unknown",
        );
    }

    fn on_override(&mut self, csr: &Csr, codes: &[Code]) {
        let by = csr
            .status
            .terminal_condition
            .as_ref()
            .map_or_default(|condition| condition.describe_author());
        tracing::warn!(
            csr = text::escape_text(&csr.name),
            kind = %csr.csr_type.get_kind(),
            node = csr.node.as_ref().map(Name::as_str),
            reasons = codes.iter().map(<&str>::from).collect::<Vec<_>>().join(","),
            by,
            "hold overridden"
        );
        self.metrics.count_override(csr.csr_type.get_kind());
        if let Some(events) = &mut self.events {
            events.enqueue_override(
                &csr.name,
                format!(
                    "Approved by {by} while held for {}.",
                    text::format_list(codes)
                ),
            );
        }
    }

    fn on_repeated_failure(&mut self, csr: &Csr, error: &ApiError) {
        tracing::error!(
            csr = text::escape_text(&csr.name),
            kind = %csr.csr_type.get_kind(),
            node = csr.node.as_ref().map(Name::as_str),
            error = error.to_string(),
            "approval keeps failing"
        );
        if let Some(events) = &mut self.events {
            events.enqueue_failure(&csr.name, error);
        }
    }

    fn on_error(&mut self, error: &ApiError, _: Option<&Arc<str>>) {
        self.errors.report_error(error);
    }
}
