//! `approve --wait`: the controller's loop, until every expected host has joined.

mod console;
mod monitor;

use std::time::Duration;

use analysis::{decision_text::format_summary, wait_condition::WaitStatus};
use rules::policy::settings::Settings;
use tokio::time::{Instant, sleep, sleep_until};
use writer::{
    controller::{Controller, Observer, cache::Cache, list::ListOrder, lookup::Lookups},
    kubernetes::{ApiError, Clusters, backoff::get_retry_delay},
};

use self::{console::Console, monitor::ProgressMonitor};
use super::{
    Exit, approve::Args, options::Options, output, settings_source::resolve_live_settings,
    shutdown::listen_for_shutdown,
};
use crate::report::wait::{WaitEnd, WaitReport};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

async fn read_settings(
    options: &Options,
    args: &Args,
    settings: Settings,
    clusters: &Clusters,
) -> anyhow::Result<Settings> {
    let (settings, _) = resolve_live_settings(options, settings, clusters).await?;
    // The controller approves before the first evaluation, which would be too late to report a
    // misspelled `--except`.
    if args.has_recovery_exceptions() {
        args.select_scope(Cache::load(clusters, settings.clone(), ListOrder::new_concurrent()).await?.get_store())?;
    }
    Ok(settings)
}

/// Retries every API error, because the API server may not be up yet.
async fn retry_api_errors<T>(
    attempt: impl AsyncFn() -> anyhow::Result<T>,
    mut on_error: impl FnMut(&ApiError),
) -> anyhow::Result<T> {
    let mut retry_count = 0;
    loop {
        let error: ApiError = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error.downcast()?,
        };
        on_error(&error);
        sleep(get_retry_delay(retry_count, &error)).await;
        retry_count += 1;
    }
}

pub(super) async fn run(options: &Options, args: &Args) -> anyhow::Result<Exit> {
    let settings = args.build_settings(options)?;
    let clusters = options.connect()?;
    let mut console = Console::new(args.source.output);
    let mut shutdown = std::pin::pin!(listen_for_shutdown()?);
    let (started_at, timeout) = (Instant::now(), args.timeout.0.unsigned_abs());

    let mut api_error = None;
    let on_error = |error: &ApiError| {
        console.on_error(error, None);
        console.print_progress(None, Some(api_error.insert(error.to_string())), started_at.elapsed());
    };
    let attempt = async || read_settings(options, args, settings.clone(), &clusters).await;
    let resolved = tokio::select! {
        result = retry_api_errors(attempt, on_error) => Ok(result?),
        () = &mut shutdown => Err(WaitEnd::Interrupted),
        () = sleep(timeout) => Err(WaitEnd::TimedOut),
    };
    let settings = match resolved {
        Ok(settings) => settings,
        Err(end) => {
            console.clear_status_line();
            let cause = api_error.unwrap_or_else(|| format!("no response from {}", clusters.main.get_server()));
            output::print_report(&WaitReport::new(end, WaitStatus::default(), Some(cause), 0), args.source.output)?;
            return Ok(Exit::Held);
        }
    };

    let lookups = Lookups::new(&settings.policy, Some(clusters.main.clone()))?;
    let mut controller = Controller::start(&clusters, settings, lookups, format_summary);
    let mut monitor = ProgressMonitor::new(args, &clusters);
    let mut next_poll_at = started_at;
    let result = loop {
        tokio::select! {
            biased;
            () = &mut shutdown => break Ok(WaitEnd::Interrupted),
            () = sleep_until(next_poll_at) => {}
            Some(result) = monitor.receive_inputs() => {
                if let Err(error) = result {
                    console.on_error(&error, None);
                }
            }
            () = controller.run_step(&mut console) => continue,
        }
        let sync_error = controller.get_sync_error();
        let has_timed_out = started_at.elapsed() >= timeout;
        let should_evaluate = sync_error.is_none() && (has_timed_out || monitor.is_evaluation_due(&controller));
        if should_evaluate && let Err(error) = monitor.evaluate_progress(&mut controller) {
            break Err(error);
        }
        if monitor.is_done() {
            break Ok(WaitEnd::Done);
        }
        console.print_progress(monitor.status.as_ref(), sync_error.as_deref(), started_at.elapsed());
        if has_timed_out {
            break Ok(WaitEnd::TimedOut);
        }
        next_poll_at = Instant::now() + POLL_INTERVAL;
    };
    // Also after an error, so that the approvals in flight are reported.
    controller.stop(&mut console).await;
    console.print_hold_counts();
    console.clear_status_line();
    let end = result?;
    let error = controller.get_sync_error().or(monitor.inputs_error.map(|error| error.to_string()));
    let report = WaitReport::new(end, monitor.status.unwrap_or_default(), error, console.approved_count);
    output::print_report(&report, args.source.output)?;
    Ok(if end == WaitEnd::Done { Exit::Success } else { Exit::Held })
}
