//! `run`: the controller with its audit log, Events, metrics, probes, Lease and policy reloads.

pub(crate) mod leader_election;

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
    controller::{Controller, Leadership, lookup::Lookups},
    kubernetes::Clusters,
};

use self::leader_election::LeaderElector;
use crate::telemetry::{
    admin::{HealthStatus, serve_admin},
    audit::{AuditLog, ErrorLog},
    events::EventRecorder,
    metrics::{Metrics, PolicyFileState},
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

pub enum Role {
    Approver,
    /// Approves only while it holds the Lease.
    Candidate(Box<LeaderElector>),
    /// Decides, logs and counts, but writes nothing.
    DryRun,
}

pub struct Service {
    pub clusters: Clusters,
    pub role: Role,
    pub listener: Option<TcpListener>,
    /// This process, in Events.
    pub identity: String,
}

impl Service {
    /// Runs until `shutdown`, then finishes the approvals in flight and releases the Lease.
    /// `reloads` yields each later version of the policy, or why it is invalid. Must be called
    /// inside a `LocalSet`.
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
        let errors = Rc::new(ErrorLog::new(metrics.clone()));
        let LoadedPolicy {
            settings,
            lookups,
            mut digest,
        } = policy;
        let mut events = Some(EventRecorder::new(
            self.clusters.main.clone(),
            &self.identity,
        ));
        let mut election = None;
        let mut controller = match self.role {
            Role::Approver => Controller::start(&self.clusters, settings, lookups, format_summary),
            Role::Candidate(elector) => {
                let (leadership, errors) =
                    (Leadership::Elected(elector.subscribe()), errors.clone());
                let task = elector.run(stop_receiver, move |error| errors.report_error(error));
                election = Some(tokio::task::spawn_local(task));
                Controller::start_with_leadership(
                    &self.clusters,
                    settings,
                    lookups,
                    format_summary,
                    leadership,
                )
            }
            Role::DryRun => {
                events = None;
                Controller::start_dry_run(&self.clusters, settings, lookups)
            }
        };
        let mut audit_log = AuditLog::new(metrics.clone(), events, errors);
        let report_policy = |digest: &str| {
            tracing::info!(sha256 = digest, "policy in effect");
            metrics.set_policy(digest, PolicyFileState::Valid);
        };
        report_policy(&digest);

        let mut ticks = tokio::time::interval(STATUS_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut shutdown, mut reloads) =
            (std::pin::pin!(shutdown), std::pin::pin!(reloads.fuse()));
        loop {
            tokio::select! {
                biased;
                () = &mut shutdown => break,
                Some(reload) = reloads.next() => match reload {
                    Ok(policy) if policy.digest == digest => {
                        tracing::info!(sha256 = digest, "policy unchanged");
                        metrics.set_policy(&digest, PolicyFileState::Valid);
                    }
                    Ok(policy) => {
                        controller.replace_settings(policy.settings, policy.lookups, &mut audit_log).await;
                        digest = policy.digest;
                        report_policy(&digest);
                    }
                    Err(error) => {
                        tracing::error!(error, sha256 = digest, "invalid policy, keeping the last valid one");
                        metrics.set_policy(&digest, PolicyFileState::Invalid);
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
