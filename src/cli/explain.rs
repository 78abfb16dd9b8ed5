//! `explain`. It only reads, and exits 0 whatever the verdict.

use analysis::host_status::{ClusterStatus, Subject};
use anyhow::Context;
use rules::{
    decision,
    model::csr::{Csr, CsrType},
    store::Store,
};

use super::{
    Exit,
    approve::parse_csr_name,
    options::Options,
    output,
    snapshot::{Snapshot, select_subjects},
    source::Source,
};
use crate::report::{explain::ExplainReport, hosts::HostsReport};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  metal-csr-approver explain csr-4rv5x
  metal-csr-approver explain worker-0
  metal-csr-approver explain csr-4rv5x --from must-gather/")]
pub(super) struct ExplainArgs {
    /// A CSR, pending or not; or a host or Node, for its newest CSR
    #[arg(value_name = "CSR|HOST")]
    name: String,
    #[command(flatten)]
    source: Source,
}

pub(super) async fn run(options: &Options, args: &ExplainArgs) -> anyhow::Result<Exit> {
    let Snapshot {
        mut store,
        lookups,
        now,
        ..
    } = Snapshot::load(options, options.build_settings()?, &args.source).await?;
    let mut csr_name = parse_csr_name(&args.name).to_owned();
    if store.get_csrs().get(&csr_name).is_none() {
        lookups
            .resolve_lookups(&mut store, |store| {
                ClusterStatus::new(store, now).required_lookups
            })
            .await;
        let subjects = select_subjects(&store, std::slice::from_ref(&args.name)).context(
            "there is no request of that name (Kubernetes deletes a CSR an hour after it is \
             approved or denied)",
        )?;
        let Some(csr) = find_newest_csr(&store, &subjects[0]) else {
            output::print_diagnostic(
                "note",
                "no CSR matches it, so this is the output of `hosts`",
            );
            let report = HostsReport::from_selection(ClusterStatus::new(&store, now), &subjects);
            return output::print_report(&report, args.source.output).map(|()| Exit::Success);
        };
        csr_name = csr.name.to_string();
    }
    let list_required_lookups = |store: &Store| {
        store
            .get_csrs()
            .get(&csr_name)
            .map_or_default(|csr| decision::evaluate_csr(store, csr).required_lookups)
    };
    lookups
        .resolve_lookups(&mut store, list_required_lookups)
        .await;
    if let Some(csr) = store.get_csrs().get(&csr_name) {
        output::print_report(
            &ExplainReport::new(&store, &decision::evaluate_csr(&store, csr)),
            args.source.output,
        )?;
    }
    Ok(Exit::Success)
}

/// The newest CSR of `subject` that waits for a decision, or else the newest of any.
fn find_newest_csr<'a>(store: &'a Store, subject: &Subject) -> Option<&'a Csr> {
    let csrs = store
        .get_csrs()
        .iter()
        .filter(|csr| csr.csr_type != CsrType::Other);
    let decisions = csrs
        .map(|csr| decision::evaluate_csr(store, csr))
        .filter(|decision| {
            decision
                .host
                .iter()
                .chain(&decision.candidate_hosts)
                .any(|host| subject.is_host(host))
                || decision
                    .csr
                    .node
                    .as_ref()
                    .is_some_and(|name| subject.is_node(name))
        });
    let newest = decisions.max_by_key(|decision| {
        (
            decision.csr.is_pending() && decision.ignore_reason.is_none(),
            decision.csr.spec.created_at,
        )
    });
    newest.map(|decision| decision.csr)
}
