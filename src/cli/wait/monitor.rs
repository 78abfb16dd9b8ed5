//! Schedules the evaluations of the wait condition, and the reads of its inputs.

use std::time::Duration;

use analysis::{
    host_status::ClusterStatus,
    wait_condition::{WaitCondition, WaitInputs, WaitStatus},
};
use jiff::Timestamp;
use tokio::{task::JoinSet, time::Instant};
use writer::{
    controller::Controller,
    kubernetes::{ApiError, Clusters},
};

use crate::{
    cli::{approve::Args, snapshot::require_one_cluster},
    cluster::wait_inputs::InputsQuery,
};

/// An evaluation blocks approvals, so the next one waits this many times its duration.
const IDLE_EVALUATION_RATIO: u32 = 10;
const BUSY_EVALUATION_RATIO: u32 = 100;
const MAX_EVALUATION_INTERVAL: Duration = Duration::from_secs(15);
/// Between two reads of the [`WaitInputs`], unless only they are needed to finish.
const INPUTS_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct ProgressMonitor<'a> {
    args: &'a Args,
    clusters: &'a Clusters,
    /// `None` until the first evaluation, which resolves `--host` and `--except`.
    condition: Option<WaitCondition>,
    /// The result of the last evaluation.
    pub status: Option<WaitStatus>,
    evaluated_at: Instant,
    evaluation_duration: Duration,
    inputs_task: JoinSet<Result<WaitInputs, ApiError>>,
    next_inputs_at: Instant,
    /// Why the last read of the inputs failed, if it did.
    pub inputs_error: Option<ApiError>,
}

impl<'a> ProgressMonitor<'a> {
    pub(super) fn new(args: &'a Args, clusters: &'a Clusters) -> Self {
        Self {
            args,
            clusters,
            condition: None,
            status: None,
            evaluated_at: Instant::now(),
            evaluation_duration: Duration::ZERO,
            inputs_task: JoinSet::new(),
            next_inputs_at: Instant::now(),
            inputs_error: None,
        }
    }

    /// Waits for the read in progress. `None` if there is no such read. Safe to cancel.
    pub(super) async fn receive_inputs(&mut self) -> Option<Result<(), ApiError>> {
        let result = self
            .inputs_task
            .join_next()
            .await?
            .expect("reading the inputs does not panic");
        self.inputs_error = result.as_ref().err().cloned();
        let condition = self.condition.as_mut()?;
        Some(result.map(|inputs| condition.set_inputs(inputs)))
    }

    /// For a controller that is not synced: by the time it is, the inputs may be old, or may have
    /// been read with other settings.
    pub(super) fn expire_inputs(&mut self) {
        self.inputs_task = JoinSet::new();
        self.condition
            .iter_mut()
            .for_each(WaitCondition::expire_inputs);
    }

    pub(super) fn is_evaluation_due(&self, controller: &Controller) -> bool {
        let ratio = if controller.is_idle() {
            IDLE_EVALUATION_RATIO
        } else {
            BUSY_EVALUATION_RATIO
        };
        self.evaluated_at.elapsed() >= MAX_EVALUATION_INTERVAL.min(ratio * self.evaluation_duration)
    }

    pub(super) fn is_done(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.is_done)
    }

    /// Updates `status`, and starts the lookups and the read that it needs. `controller` must be
    /// synced.
    pub(super) fn evaluate_progress(&mut self, controller: &mut Controller) -> anyhow::Result<()> {
        self.evaluated_at = Instant::now();
        let store = controller.get_store();
        require_one_cluster(store)?;
        let condition = match &mut self.condition {
            Some(condition) => condition,
            None => self.condition.insert(
                WaitCondition::new(self.args.expect).with_scope(self.args.select_scope(store)?),
            ),
        };
        let cluster_status = ClusterStatus::new(store, Timestamp::now());
        let status = condition.evaluate_status(&cluster_status);
        if self.should_read_inputs(&status) {
            self.next_inputs_at = self.evaluated_at + INPUTS_INTERVAL;
            let query = InputsQuery::new(self.clusters, store);
            let query = if self.args.host.is_empty() {
                query
            } else {
                query.without_machine_owners()
            };
            self.inputs_task.spawn_local(query.read_inputs());
        }
        controller.request_lookups(cluster_status.required_lookups);
        self.status = Some(status);
        self.evaluation_duration = self.evaluated_at.elapsed();
        Ok(())
    }

    fn should_read_inputs(&self, status: &WaitStatus) -> bool {
        if status.is_done || !status.needs_inputs || !self.inputs_task.is_empty() {
            return false;
        }
        let is_final_read = status.missing.is_empty() && self.inputs_error.is_none();
        is_final_read || Instant::now() >= self.next_inputs_at
    }
}
