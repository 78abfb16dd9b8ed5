//! Runs the controller over one listing of the cluster, until every selected CSR is approved or
//! held.

use std::{collections::HashMap, sync::Arc, time::Duration};

use analysis::decision_text::format_summary;
use rules::{
    decision::{Code, Decision},
    model::csr::Csr,
    store::Store,
};
use tokio::time::{Instant, sleep_until};
use writer::{
    approval::Approval,
    controller::{Controller, Observer, cache::Cache, lookup::Lookups},
    kubernetes::{ApiError, Clusters},
};

use crate::{
    cli::{output, shutdown::listen_for_shutdown},
    report::{Format, requests::WriteOutcome},
};

/// Once the server has stopped answering, each remaining CSR would wait for its own timeouts. This
/// is longer than a DNS sweep, and than a claim and an approval that each take the API server's
/// limit.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(80);

type Outcomes = HashMap<Arc<str>, WriteOutcome>;

struct OutcomeCollector {
    outcomes: Outcomes,
    format: Format,
    progressed_at: Instant,
}

/// Returns the store after the writes, and an outcome for every CSR in `names`. The report uses a
/// failure only for a CSR that still passes.
pub(super) async fn approve_csrs(
    cache: Cache,
    clusters: &Clusters,
    lookups: Lookups,
    names: &[Arc<str>],
    format: Format,
) -> anyhow::Result<(Store, Outcomes)> {
    let mut shutdown = std::pin::pin!(listen_for_shutdown()?);
    let mut controller = Controller::from_cache(
        cache,
        clusters,
        lookups,
        format_summary,
        names.iter().cloned(),
    );
    let mut collector = OutcomeCollector {
        outcomes: HashMap::with_capacity(names.len()),
        format,
        progressed_at: Instant::now(),
    };
    let stop_reason = loop {
        if controller.is_idle() {
            break "its evidence changed during this run; run it again";
        }
        tokio::select! {
            biased;
            () = &mut shutdown => break "stopped by a signal",
            () = sleep_until(collector.progressed_at + PROGRESS_TIMEOUT) => break "the API server stopped accepting writes",
            () = controller.run_step(&mut collector) => {}
        }
    };
    controller.stop(&mut collector).await;
    let (store, mut outcomes) = (controller.into_store(), collector.outcomes);
    for name in names {
        outcomes
            .entry(name.clone())
            .or_insert_with(|| WriteOutcome::Failed(stop_reason.into()));
    }
    Ok((store, outcomes))
}

impl Observer for OutcomeCollector {
    fn on_decision(&mut self, _: &Decision) {
        self.progressed_at = Instant::now();
    }

    fn on_approval(&mut self, approval: &Approval) {
        self.progressed_at = Instant::now();
        let host = (!approval.is_for_unmatched_node).then(|| approval.host.clone());
        // A table shows the evidence only of an approval without a host.
        let is_message_shown = self.format != Format::Table || host.is_none();
        let outcome = WriteOutcome::Approved {
            host,
            message: if is_message_shown {
                approval.message.clone()
            } else {
                String::new()
            },
        };
        self.outcomes.insert(approval.name.clone(), outcome);
    }

    fn on_unknown_result(&mut self, approval: &Approval) {
        let message = format!(
            "an approval of {} was sent, but its result could not be read",
            approval.name
        );
        output::print_diagnostic("warning", &message);
    }

    fn on_override(&mut self, _: &Csr, _: &[Code]) {}

    fn on_error(&mut self, error: &ApiError, csr_name: Option<&Arc<str>>) {
        self.outcomes
            .extend(csr_name.map(|name| (name.clone(), WriteOutcome::Failed(error.to_string()))));
    }
}
