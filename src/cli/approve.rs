//! `approve`: its arguments, the dry run and the report.

mod once;

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
};

use analysis::{
    selection::strip_node_prefix,
    wait_condition::{Selector, WaitScope},
};
use anyhow::bail;
use jiff::Timestamp;
use rules::{
    decision::{Verdict, decide_csr},
    model::csr::Csr,
    policy::{
        settings::{Recovery, Settings},
        value::Period,
    },
    store::Store,
    text,
};
use writer::{
    controller::{cache::Cache, list::ListOrder, lookup::Lookups},
    kubernetes::{ApiClient, claim::read_own_username},
};

use super::{
    Exit,
    options::Options,
    output,
    settings_source::resolve_live_settings,
    snapshot::{Snapshot, require_one_cluster, select_subjects},
    source::Source,
};
use crate::report::requests::ApproveReport;

const EXAMPLES: &str = "\
Examples:
  metal-csr-approver approve --dry-run
  metal-csr-approver approve --dry-run --from must-gather.tar.gz
  metal-csr-approver approve --wait --timeout 45m --expect 5
  metal-csr-approver approve --recover --host worker-0
  metal-csr-approver approve --recover --except worker-3

Exit codes: 0 nothing is held, 1 something is held or the wait timed out, 2 the job could not be \
                        done.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("host_scope").args(["recover", "wait"]).multiple(true))]
pub(super) struct Args {
    /// Only these requests [default: all that are pending]
    #[arg(value_name = "CSR")]
    requests: Vec<String>,
    /// Write nothing; needs only read access. --from implies it
    #[arg(long)]
    dry_run: bool,
    /// Authorize the recovery of hosts whose Node is unreachable or deleted, or whose join window
    /// has closed
    #[arg(long)]
    recover: bool,
    /// Authorize and wait for only this host, by object name, hostname or Node name; repeatable
    #[arg(long, value_name = "NAME", requires = "host_scope", value_parser = parse_selector)]
    pub host: Vec<String>,
    /// Neither authorize nor wait for this host; repeatable
    #[arg(long, value_name = "NAME", requires = "host_scope", value_parser = parse_selector)]
    except: Vec<String>,
    /// Keep approving until every expected host has a Node that is reporting and past its serving
    /// step
    #[arg(long, conflicts_with_all = ["dry_run", "from", "requests"])]
    pub wait: bool,
    /// Stop waiting after this long
    #[arg(long, value_name = "DURATION", requires = "wait", default_value = "1h")]
    pub timeout: Period,
    /// Wait for at least this many hosts, control plane included
    #[arg(long, value_name = "N", requires = "wait", default_value_t = 1)]
    pub expect: usize,
    #[command(flatten)]
    pub source: Source,
}

/// A request's name, as typed or as `oc get csr -o name` prints it.
pub(super) fn parse_csr_name(argument: &str) -> &str {
    argument.rsplit('/').next().unwrap_or(argument)
}

/// The rules read `--host` and `--except` too, and know no prefix.
#[expect(
    clippy::unnecessary_wraps,
    reason = "the signature of a clap value parser"
)]
fn parse_selector(argument: &str) -> Result<String, Infallible> {
    Ok(strip_node_prefix(argument).to_owned())
}

impl Args {
    pub(super) fn is_dry_run(&self) -> bool {
        self.dry_run || self.source.is_dump()
    }

    pub(super) fn has_recovery_exceptions(&self) -> bool {
        self.recover && !self.except.is_empty()
    }

    fn list_csr_names(&self) -> BTreeSet<String> {
        self.requests
            .iter()
            .map(|argument| parse_csr_name(argument).to_owned())
            .collect()
    }

    pub(super) fn build_settings(&self, options: &Options) -> anyhow::Result<Settings> {
        let recovery = self.recover.then(|| Recovery {
            hosts: self.host.iter().cloned().collect(),
            excluded_hosts: self.except.iter().cloned().collect(),
            csr_names: self.list_csr_names(),
        });
        Ok(Settings {
            recovery,
            named_csrs: self.list_csr_names(),
            ..options.build_settings()?
        })
    }

    /// Warns if the admission records of a `--recover` run cannot name who authorized it.
    pub(super) async fn warn_about_unrecorded_user(&self, client: &ApiClient) {
        if self.recover && matches!(read_own_username(client).await, Ok(None)) {
            output::print_diagnostic(
                "warning",
                "`history` will not show who authorized this recovery: the API server reports \
                 your username only from Kubernetes 1.28, and if you may create a \
                 SelfSubjectReview",
            );
        }
    }

    /// A `--host` or `--except` that selects no host, or several, is an error.
    pub(super) fn select_scope(&self, store: &Store) -> anyhow::Result<WaitScope> {
        let select_all = |flag: &str, selectors: &[String]| -> anyhow::Result<Vec<_>> {
            let subjects = select_subjects(store, selectors)
                .map_err(|error| anyhow::anyhow!("{flag} {error}"))?;
            let texts = selectors.iter().cloned();
            Ok(texts
                .zip(subjects)
                .map(|(text, subject)| Selector { text, subject })
                .collect())
        };
        Ok(WaitScope {
            included: select_all("--host", &self.host)?,
            excluded: select_all("--except", &self.except)?,
        })
    }
}

/// The CSRs in `names`, or all pending ones if it is empty.
fn select_csrs<'a>(store: &'a Store, names: &BTreeSet<String>) -> anyhow::Result<Vec<&'a Csr>> {
    if names.is_empty() {
        return Ok(store
            .get_csrs()
            .iter()
            .filter(|csr| csr.is_pending())
            .collect());
    }
    let get_csr = |name: &String| {
        store
            .get_csrs()
            .get(name)
            .ok_or_else(|| anyhow::anyhow!("there is no request {}", text::quote_text(name)))
    };
    names.iter().map(get_csr).collect()
}

pub(super) async fn run(options: &Options, args: &Args) -> anyhow::Result<Exit> {
    let (settings, is_dry_run) = (args.build_settings(options)?, args.is_dry_run());
    let select_names = |store: &Store| -> anyhow::Result<Vec<_>> {
        args.select_scope(store)?;
        Ok(select_csrs(store, &args.list_csr_names())?
            .iter()
            .map(|csr| csr.name.clone())
            .collect())
    };
    let (
        Snapshot {
            mut store,
            lookups,
            now,
            ..
        },
        names,
        outcomes,
    ) = if is_dry_run {
        let snapshot = Snapshot::load(options, settings, &args.source).await?;
        let names = select_names(&snapshot.store)?;
        (snapshot, names, HashMap::new())
    } else {
        let clusters = options.connect()?;
        let (settings, settings_source) =
            resolve_live_settings(options, settings, &clusters).await?;
        let cache = Cache::load(&clusters, settings, ListOrder::new_csrs_first()).await?;
        require_one_cluster(cache.get_store())?;
        let (names, lookups) = (
            select_names(cache.get_store())?,
            Lookups::new(
                &cache.get_store().settings.policy,
                Some(clusters.main.clone()),
            )?,
        );
        args.warn_about_unrecorded_user(&clusters.main).await;
        let (store, outcomes) = once::approve_csrs(
            cache,
            &clusters,
            lookups.clone(),
            &names,
            args.source.output,
        )
        .await?;
        (
            Snapshot {
                store,
                lookups,
                now: Timestamp::now(),
                settings_source,
            },
            names,
            outcomes,
        )
    };
    let list_required = |store: &Store| {
        let csrs = names.iter().filter_map(|name| store.get_csrs().get(name));
        csrs.flat_map(|csr| decide_csr(store, csr).required_lookups)
            .collect()
    };
    lookups.resolve_lookups(&mut store, list_required).await;
    let report = ApproveReport::new(
        &store,
        names.iter().filter_map(|name| store.get_csrs().get(name)),
        outcomes,
        is_dry_run,
        now,
    );
    output::print_report(&report, args.source.output)?;
    if let Some(error) = report.find_write_error() {
        bail!("not every approval could be written: {error}");
    }
    Ok(if report.count_verdict(Verdict::Hold) == 0 {
        Exit::Success
    } else {
        Exit::Held
    })
}
