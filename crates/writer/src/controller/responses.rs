//! Applies the responses to the approval writer's calls: reports each result, and schedules
//! retries.

use std::{sync::Arc, time::Duration};

use rules::model::csr::ConditionType;

use super::{
    Controller,
    approval_writer::{Completion, Response, WriteResult},
    cache::StateSource,
    mode::Mode,
    observer::Observer,
    work_queue::Retry,
};
use crate::{
    approval::Approval,
    kubernetes::{
        ApiError,
        backoff::{MAX_ONE_SHOT_RETRIES, get_retry_delay},
        collection::ObjectState,
    },
};

/// Conflicts are retried without delay this many times: the writer has already read the new
/// version.
const MAX_IMMEDIATE_RETRIES: usize = 2;
/// Conflicts are normal beside another writer. After this many retries they are failures too.
const MAX_EXPECTED_CONFLICTS: usize = 5;

impl Controller {
    pub(super) fn apply_response(&mut self, response: Response, observer: &mut impl Observer) {
        match self.writer.apply_response(response, &self.cache.versions) {
            Completion::Round(states) => self.apply_response_states(states, observer),
            Completion::VersionDecreased => self.list_cluster_again(observer),
            Completion::Claim {
                csr_name,
                csr_uid,
                write,
            } => {
                let is_same_csr = self
                    .get_store()
                    .get_csrs()
                    .get(&csr_name)
                    .is_some_and(|csr| csr.spec.uid == csr_uid);
                match &write.result {
                    Ok(()) if is_same_csr => self.work_queue.mark_claimed(&csr_name),
                    Err(error) if is_same_csr => self.handle_failure(&csr_name, error, observer),
                    Err(error) if !error.is_conflict() => observer.on_error(error, Some(&csr_name)),
                    _ => {}
                }
                self.apply_response_states(write.state, observer);
            }
            Completion::Approval(approval, write) => {
                self.finish_approval(*approval, write, observer);
            }
        }
    }

    fn apply_response_states(
        &mut self,
        states: impl IntoIterator<Item = ObjectState>,
        observer: &mut impl Observer,
    ) {
        for state in states {
            self.apply_state(state, StateSource::Update, observer);
        }
    }

    fn finish_approval(
        &mut self,
        approval: Approval,
        write: WriteResult,
        observer: &mut impl Observer,
    ) {
        let name = approval.name.clone();
        let is_same_csr = self
            .get_store()
            .get_csrs()
            .get(&name)
            .is_some_and(|csr| approval.is_for(csr));
        match &write.result {
            Ok(()) => {
                self.unresolved_approvals.remove(&name);
                observer.on_approval(&approval);
                if is_same_csr {
                    self.work_queue.remove(&name);
                }
            }
            Err(error) => {
                if error.is_result_unknown() {
                    self.unresolved_approvals.insert(name.clone(), approval);
                }
                if is_same_csr {
                    self.handle_failure(&name, error, observer);
                } else if !error.is_conflict() {
                    observer.on_error(error, Some(&name));
                }
            }
        }
        self.apply_response_states(write.state, observer);
        self.resolve_unknown_result(&name, observer);
    }

    /// Reports a failed step of an approval, and schedules its retry.
    pub(super) fn handle_failure(
        &mut self,
        name: &Arc<str>,
        error: &ApiError,
        observer: &mut impl Observer,
    ) {
        let retry = self.select_retry(error, self.work_queue.get_retry_count(name));
        let is_expected = error.is_conflict() && matches!(retry, Retry::After(_));
        if !is_expected {
            observer.on_error(error, Some(name));
        }
        let is_reported = self
            .work_queue
            .get_failure(name)
            .is_some_and(|last| last.get_type() == error.get_type());
        if matches!(retry, Retry::Paced(_))
            && !is_reported
            && let Some(csr) = self.cache.store.get_csrs().get(name)
        {
            observer.on_repeated_failure(csr, error);
        }
        self.work_queue
            .record_failure(name, error, retry, self.writer.get_epoch());
    }

    fn select_retry(&self, error: &ApiError, retry_count: usize) -> Retry {
        let is_transient =
            error.is_conflict() || error.is_server_busy() || error.is_result_unknown();
        if matches!(self.mode, Mode::Once) && (!is_transient || retry_count >= MAX_ONE_SHOT_RETRIES)
        {
            return Retry::Never;
        }
        if error.is_conflict() && retry_count < MAX_IMMEDIATE_RETRIES {
            return Retry::After(Duration::ZERO);
        }
        let max_unpaced_retries = if error.is_conflict() {
            MAX_EXPECTED_CONFLICTS
        } else {
            1
        };
        let delay = get_retry_delay(retry_count, error);
        if retry_count < max_unpaced_retries {
            Retry::After(delay)
        } else {
            Retry::Paced(delay)
        }
    }

    pub(super) fn resolve_unknown_result(&mut self, name: &str, observer: &mut impl Observer) {
        let Some(approval) = self.unresolved_approvals.get(name) else {
            return;
        };
        if self
            .writer
            .list_sent_approvals()
            .any(|sent| *sent.name == *name)
        {
            // The retry that is in flight reports its own result.
            return;
        }
        match self
            .cache
            .store
            .get_csrs()
            .get(name)
            .filter(|csr| approval.is_for(csr))
        {
            Some(csr) if csr.is_pending() => return,
            Some(csr) if csr.is_approved_by_this_program() => observer.on_approval(approval),
            // The signer's Failed condition hides who approved.
            Some(csr) if csr.get_terminal_type() != Some(ConditionType::Failed) => {}
            _ => observer.on_unknown_result(approval),
        }
        self.unresolved_approvals.remove(name);
    }
}
