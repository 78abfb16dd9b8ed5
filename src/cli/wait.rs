//! `approve --wait`: the controller's loop, until every expected host has joined.

mod console;

use std::time::Duration;

use analysis::decision_text::format_summary;
use analysis::{
    host_status::ClusterStatus,
    wait_condition::{WaitCondition, WaitStatus},
};
use jiff::Timestamp;
use rules::policy::settings::Settings;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use writer::{
    controller::{Controller, Observer, lookup::Lookups},
    kubernetes::{ApiError, Clusters, backoff::get_retry_delay},
};

use self::console::Console;
use super::{
    Exit, approve::Args, options::Options, output, settings_source::resolve_live_settings,
    shutdown::listen_for_shutdown, snapshot::require_one_cluster,
};
use crate::{
    cluster::wait_inputs,
    report::wait::{WaitEnd, WaitReport},
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// An evaluation of the hosts' progress blocks approvals, so the next one waits this many times its duration.
const IDLE_EVALUATION_RATIO: u32 = 10;
const BUSY_EVALUATION_RATIO: u32 = 100;
const MAX_EVALUATION_INTERVAL: Duration = Duration::from_secs(15);
/// Between two reads of Leases and MachineSets.
const INPUTS_INTERVAL: Duration = Duration::from_secs(2);

/// Retries every API error, because the API server may not be up yet.
async fn wait_for_settings(
    options: &Options,
    settings: &Settings,
    clusters: &Clusters,
    mut on_error: impl FnMut(&ApiError),
) -> anyhow::Result<Settings> {
    let mut retry_count = 0;
    loop {
        let error: ApiError = match resolve_live_settings(options, settings.clone(), clusters).await {
            Ok((settings, _)) => return Ok(settings),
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
    let started_at = Instant::now();

    let mut api_error = None;
    let on_error = |error: &ApiError| {
        console.on_error(error, None);
        console.print_progress(None, Some(api_error.insert(error.to_string())), started_at.elapsed());
    };
    let resolved = tokio::select! {
        result = wait_for_settings(options, &settings, &clusters, on_error) => Ok(result?),
        () = &mut shutdown => Err(WaitEnd::Interrupted),
        () = sleep(args.timeout.0.unsigned_abs()) => Err(WaitEnd::TimedOut),
    };
    let settings = match resolved {
        Ok(settings) => settings,
        Err(end) => {
            console.clear_status_line();
            let cause = api_error.unwrap_or_else(|| format!("no response from {}", clusters.main.get_server()));
            output::print_report(&WaitReport::new(end, None, Some(cause), 0), args.source.output)?;
            return Ok(Exit::Held);
        }
    };

    let namespaces: Vec<String> = settings.namespaces.iter().cloned().collect();
    let lookups = Lookups::new(&settings.policy, Some(clusters.main.clone()))?;
    let mut controller = Controller::start(&clusters, settings, lookups, format_summary);
    let mut condition = WaitCondition::new(args.expect);
    let (mut next_poll_at, mut next_inputs_at) = (started_at, started_at);
    let (mut evaluated_at, mut evaluation_duration) = (started_at, Duration::ZERO);
    let mut inputs_task = JoinSet::new();
    let mut wait_status: Option<WaitStatus> = None;

    let result: anyhow::Result<WaitEnd> = loop {
        tokio::select! {
            biased;
            () = &mut shutdown => break Ok(WaitEnd::Interrupted),
            () = sleep_until(next_poll_at) => {}
            Some(read) = inputs_task.join_next() => match read {
                Ok(Ok(wait_inputs)) => condition.set_inputs(wait_inputs),
                Ok(Err(error)) => console.on_error(&error, None),
                Err(error) => break Err(error.into()),
            },
            () = controller.run_step(&mut console) => continue,
        }
        let now = Instant::now();
        let sync_error = controller.get_sync_error();
        let has_timed_out = started_at.elapsed() >= args.timeout.0.unsigned_abs();
        let delay_ratio = if controller.is_idle() { IDLE_EVALUATION_RATIO } else { BUSY_EVALUATION_RATIO };
        if sync_error.is_none()
            && (has_timed_out || now >= evaluated_at + MAX_EVALUATION_INTERVAL.min(delay_ratio * evaluation_duration))
        {
            let store = controller.get_store();
            let mut checked = require_one_cluster(store);
            if wait_status.take().is_none() {
                checked = checked.and_then(|()| args.select_scope(store)).map(|scope| condition.scope = scope);
            }
            if let Err(error) = checked {
                break Err(error);
            }
            let cluster_status = ClusterStatus::new(store, Timestamp::now());
            let wait_status = wait_status.insert(condition.evaluate_status(&cluster_status));
            controller.request_lookups(cluster_status.required_lookups);
            if condition.is_done(wait_status) {
                break Ok(WaitEnd::Done);
            }
            if wait_status.needs_inputs && inputs_task.is_empty() && now >= next_inputs_at {
                next_inputs_at = now + INPUTS_INTERVAL;
                let scope = controller.get_store().get_inventory().get_scope().clone();
                inputs_task.spawn_local(wait_inputs::read_wait_inputs(clusters.clone(), namespaces.clone(), scope));
            }
            (evaluated_at, evaluation_duration) = (now, now.elapsed());
        }
        console.print_progress(wait_status.as_ref(), sync_error.as_deref(), started_at.elapsed());
        if has_timed_out {
            break Ok(WaitEnd::TimedOut);
        }
        next_poll_at = Instant::now() + POLL_INTERVAL;
    };
    // Also after an error, so that the approvals in flight are reported.
    controller.stop(&mut console).await;
    console.clear_status_line();
    let end = result?;
    output::print_report(
        &WaitReport::new(end, wait_status, controller.get_sync_error(), console.approved_count),
        args.source.output,
    )?;
    Ok(if end == WaitEnd::Done { Exit::Success } else { Exit::Held })
}
