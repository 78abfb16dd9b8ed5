//! `run`: the controller with its audit log, Events, metrics, probes, Lease and policy reloads.

use std::{rc::Rc, sync::Arc, time::Duration};

use analysis::decision_text::format_summary;
use futures::{Stream, StreamExt};
use rules::policy::settings::Settings;
use tokio::{
    net::TcpListener,
    sync::{oneshot, watch},
    time::MissedTickBehavior,
};
use writer::{
    controller::{Controller, lookup::Lookups},
    kubernetes::{Clusters, leader_election::LeaderElector},
};

use crate::telemetry::{
    admin::{HealthStatus, serve_admin},
    audit::{AuditLog, ErrorLog},
    events::EventRecorder,
    metrics::Metrics,
};

/// Between two updates of the probes, gauges and Events.
const STATUS_INTERVAL: Duration = Duration::from_millis(200);

/// The settings that one version of the policy file yields.
pub struct LoadedPolicy {
    pub settings: Settings,
    pub lookups: Lookups,
    /// The start of the file's SHA-256 in hexadecimal, or `none` without a file.
    pub digest: String,
}

pub struct Service {
    pub clusters: Clusters,
    pub elector: Option<LeaderElector>,
    pub listener: Option<TcpListener>,
    /// This process, in Events.
    pub identity: String,
    /// Decide, log and count, but write nothing.
    pub is_dry_run: bool,
}

impl Service {
    /// Runs until `shutdown`, then finishes the writes in flight and releases the Lease. `reloads` yields each later
    /// version of the policy, or why it is invalid. Must be called inside a `LocalSet`.
    pub async fn run(
        self,
        policy: LoadedPolicy,
        reloads: impl Stream<Item = Result<LoadedPolicy, String>>,
        shutdown: impl Future<Output = ()>,
    ) {
        let metrics = Arc::new(Metrics::new());
        let (health, health_receiver) = watch::channel(HealthStatus::new_starting());
        if let Some(listener) = self.listener {
            tokio::spawn(serve_admin(listener, health_receiver, metrics.clone()));
        }
        let (stop_election, stop_receiver) = oneshot::channel();
        let leader_deadline = self.elector.as_ref().map(LeaderElector::subscribe);
        let errors = Rc::new(ErrorLog::new(metrics.clone()));
        let election = self.elector.map(|elector| {
            let errors = errors.clone();
            tokio::task::spawn_local(elector.run(stop_receiver, move |error| errors.report_error(error)))
        });
        let events = (!self.is_dry_run).then(|| EventRecorder::new(self.clusters.main.clone(), &self.identity));
        let mut audit_log = AuditLog::new(metrics.clone(), events, errors);
        // The policy decides how every CSR is classified and indexed, so a new policy gets a new controller.
        let start_controller = |LoadedPolicy { settings, lookups, digest }| {
            tracing::info!(sha256 = digest, "policy in effect");
            metrics.set_policy(&digest, true);
            let mut controller = Controller::start(&self.clusters, settings, lookups, format_summary);
            controller.leader_deadline.clone_from(&leader_deadline);
            controller.is_dry_run = self.is_dry_run;
            (controller, digest)
        };
        let (mut controller, mut digest) = start_controller(policy);

        let mut ticks = tokio::time::interval(STATUS_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut shutdown, mut reloads) = (std::pin::pin!(shutdown), std::pin::pin!(reloads.fuse()));
        loop {
            tokio::select! {
                biased;
                () = &mut shutdown => break,
                Some(reload) = reloads.next() => match reload {
                    Ok(policy) => {
                        controller.stop(&mut audit_log).await;
                        (controller, digest) = start_controller(policy);
                    }
                    Err(error) => {
                        tracing::error!(error, sha256 = digest, "invalid policy, keeping the last valid one");
                        metrics.set_policy(&digest, false);
                    }
                },
                _ = ticks.tick() => drop(health.send_replace(audit_log.publish_status(&controller))),
                () = controller.run_step(&mut audit_log) => {}
            }
        }
        tracing::info!("stopping");
        health.send_modify(|health| health.unready_reason = Some("stopping".into()));
        controller.stop(&mut audit_log).await;
        drop(stop_election);
        if let Some(election) = election {
            election.await.expect("the election does not panic");
        }
    }
}
