//! `approve --wait`: the controller's loop, until every expected host has joined.

mod console;
mod monitor;
mod settings_watcher;

use std::{pin::pin, time::Duration};

use analysis::{decision_text::format_summary, wait_condition::WaitStatus};
use futures::{Stream, StreamExt};
use rules::policy::settings::Settings;
use tokio::time::{Instant, sleep, sleep_until};
use writer::{
    controller::{Controller, Observer, cache::Cache, list::ListOrder, lookup::Lookups},
    kubernetes::{ApiError, Clusters, backoff::get_retry_delay},
};

use self::{
    console::Console,
    monitor::ProgressMonitor,
    settings_watcher::{SettingsEvent, SettingsWatcher},
};
use super::{
    Exit,
    approve::Args,
    options::Options,
    output,
    settings_source::{SettingsSource, resolve_live_settings},
    shutdown::listen_for_shutdown,
};
use crate::report::wait::{WaitEnd, WaitReport};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(super) async fn run(options: &Options, args: &Args) -> anyhow::Result<Exit> {
    let own_settings = args.build_settings(options)?;
    let clusters = options.connect()?;
    let mut shutdown = pin!(listen_for_shutdown()?);
    let mut wait = Wait {
        args,
        clusters: &clusters,
        console: Console::new(args.source.output),
        started_at: Instant::now(),
    };

    let mut last_error = format!("no response from {}", clusters.main.get_server());
    let resolved = tokio::select! {
        result = wait.wait_for_settings(options, &own_settings, &mut last_error) => Ok(result?),
        () = &mut shutdown => Err(WaitEnd::Interrupted),
        () = sleep(args.timeout.0.unsigned_abs()) => Err(WaitEnd::TimedOut),
    };
    let (settings, source) = match resolved {
        Ok(resolved) => resolved,
        Err(end) => return wait.print_report(end, WaitStatus::default(), Some(last_error)),
    };

    let lookups = Lookups::new(&settings.policy, Some(clusters.main.clone()))?;
    let mut controller = Controller::start(&clusters, settings, lookups, format_summary);
    let mut monitor = ProgressMonitor::new(args, &clusters);
    let watcher = SettingsWatcher {
        options,
        clusters: &clusters,
        own_settings: &own_settings,
        source,
    };
    let result = wait
        .run_loop(
            &mut controller,
            &mut monitor,
            watcher.into_events(),
            shutdown,
        )
        .await;
    // Also after an error, so that the approvals in flight are reported.
    controller.stop(&mut wait.console).await;
    wait.console.print_hold_counts();
    wait.console.clear_status_line();
    let error = controller
        .get_sync_error()
        .or(monitor.inputs_error.map(|error| error.to_string()));
    let end = result?;
    if end != WaitEnd::Interrupted && error.is_none() {
        args.warn_about_unrecorded_user(&clusters.main).await;
    }
    wait.print_report(end, monitor.status.unwrap_or_default(), error)
}

struct Wait<'a> {
    args: &'a Args,
    clusters: &'a Clusters,
    console: Console,
    started_at: Instant,
}

impl Wait<'_> {
    /// Retries every API error, because the API server may not be up yet.
    async fn wait_for_settings(
        &mut self,
        options: &Options,
        own_settings: &Settings,
        last_error: &mut String,
    ) -> anyhow::Result<(Settings, SettingsSource)> {
        let mut retry_count = 0;
        loop {
            let error: ApiError = match self.read_settings(options, own_settings.clone()).await {
                Ok(resolved) => return Ok(resolved),
                Err(error) => error.downcast()?,
            };
            *last_error = error.to_string();
            self.console.on_error(&error, None);
            self.console
                .print_progress(None, Some(last_error), self.started_at.elapsed());
            sleep(get_retry_delay(retry_count, &error)).await;
            retry_count += 1;
        }
    }

    async fn read_settings(
        &self,
        options: &Options,
        own_settings: Settings,
    ) -> anyhow::Result<(Settings, SettingsSource)> {
        let (settings, source) =
            resolve_live_settings(options, own_settings, self.clusters).await?;
        // The controller approves before the first evaluation, which would be too late to report a
        // misspelled `--except`.
        if self.args.has_recovery_exceptions() {
            let cache =
                Cache::load(self.clusters, settings.clone(), ListOrder::new_concurrent()).await?;
            self.args.select_scope(cache.get_store())?;
        }
        Ok((settings, source))
    }

    async fn run_loop(
        &mut self,
        controller: &mut Controller,
        monitor: &mut ProgressMonitor<'_>,
        settings_events: impl Stream<Item = SettingsEvent>,
        shutdown: impl Future<Output = ()>,
    ) -> anyhow::Result<WaitEnd> {
        let (mut settings_events, mut shutdown) = (pin!(settings_events.fuse()), pin!(shutdown));
        let mut next_poll_at = self.started_at;
        loop {
            tokio::select! {
                biased;
                () = &mut shutdown => return Ok(WaitEnd::Interrupted),
                Some(event) = settings_events.next() => self.apply_settings_event(event, controller).await?,
                () = sleep_until(next_poll_at) => {}
                Some(result) = monitor.receive_inputs() => {
                    if let Err(error) = result {
                        self.console.on_error(&error, None);
                    }
                }
                () = controller.run_step(&mut self.console) => continue,
            }
            let sync_error = controller.get_sync_error();
            let has_timed_out = self.started_at.elapsed() >= self.args.timeout.0.unsigned_abs();
            if sync_error.is_some() {
                monitor.expire_inputs();
            } else if has_timed_out || monitor.is_evaluation_due(controller) {
                monitor.evaluate_progress(controller)?;
            }
            if monitor.is_done() {
                return Ok(WaitEnd::Done);
            }
            self.console.print_progress(
                monitor.status.as_ref(),
                sync_error.as_deref(),
                self.started_at.elapsed(),
            );
            if has_timed_out {
                return Ok(WaitEnd::TimedOut);
            }
            next_poll_at = Instant::now() + POLL_INTERVAL;
        }
    }

    async fn apply_settings_event(
        &mut self,
        event: SettingsEvent,
        controller: &mut Controller,
    ) -> anyhow::Result<()> {
        self.console.clear_status_line();
        match event {
            SettingsEvent::Changed(settings, source) => {
                output::print_diagnostic(
                    "note",
                    &format!("the settings changed; using {}", source.describe()),
                );
                let lookups = Lookups::new(&settings.policy, Some(self.clusters.main.clone()))?;
                controller
                    .replace_settings(*settings, lookups, &mut self.console)
                    .await;
            }
            SettingsEvent::Unreadable(error) => {
                output::print_diagnostic(
                    "warning",
                    &format!("keeping the settings in effect: {error}"),
                );
            }
        }
        Ok(())
    }

    fn print_report(
        &mut self,
        end: WaitEnd,
        status: WaitStatus,
        error: Option<String>,
    ) -> anyhow::Result<Exit> {
        self.console.clear_status_line();
        let report = WaitReport::new(end, status, error, self.console.approved_count);
        output::print_report(&report, self.args.source.output)?;
        Ok(if end == WaitEnd::Done {
            Exit::Success
        } else {
            Exit::Held
        })
    }
}
