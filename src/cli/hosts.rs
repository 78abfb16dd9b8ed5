//! `hosts`. It only reads, and exits 0 whatever it finds.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use analysis::host_status::ClusterStatus;
use anyhow::{Context, ensure};
use jiff::Timestamp;
use rules::policy::{MAX_POLICY_BYTES, value::Period};
use writer::input;

use super::{
    Exit,
    options::Options,
    output,
    snapshot::{Snapshot, select_subjects},
    source::Source,
};
use crate::{
    import::{self, Import},
    report::hosts::HostsReport,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  metal-csr-approver hosts
  metal-csr-approver hosts worker-0 worker-1
  metal-csr-approver hosts --import install-config.yaml --join-for 2h > policy.yaml
  metal-csr-approver hosts --export > policy.yaml")]
#[command(group = clap::ArgGroup::new("draft").conflicts_with("output"))]
pub(super) struct HostsArgs {
    /// Only these hosts, by object name, hostname or Node name [default: all]
    #[arg(value_name = "HOST", conflicts_with = "draft")]
    hosts: Vec<String>,
    /// Print a policy with the hosts of install-config.yaml, agent-config.yaml, nodes-config.yaml or
    /// `virsh net-dumpxml` output, merged into --policy if given; - is standard input. Needs no cluster
    #[arg(long, value_name = "FILE", num_args = 1.., group = "draft", conflicts_with = "from")]
    import: Vec<PathBuf>,
    /// Print a policy with the names and addresses that the Nodes report, for you to review
    #[arg(long, group = "draft")]
    export: bool,
    /// With --import or --export, let those hosts join for this long from now, such as 90m or 2h
    #[arg(long, value_name = "DURATION", requires = "draft")]
    join_for: Option<Period>,
    #[command(flatten)]
    source: Source,
}

pub(super) async fn run(options: &Options, args: &HostsArgs) -> anyhow::Result<Exit> {
    let join_until = args.join_for.as_ref().map(compute_deadline).transpose()?;
    if !args.import.is_empty() {
        return import_hosts(options, &args.import, join_until).map(|()| Exit::Success);
    }
    let Snapshot { mut store, lookups, now, .. } =
        Snapshot::load(options, options.build_settings()?, &args.source).await?;
    if args.export {
        output::print_text(&import::export_nodes(&store, join_until))?;
    } else {
        lookups.resolve_lookups(&mut store, |store| ClusterStatus::new(store, now).required_lookups).await;
        let selection = select_subjects(&store, &args.hosts)?;
        let cluster_status = ClusterStatus::new(&store, now);
        let report = match selection[..] {
            [] => HostsReport::new(&cluster_status),
            _ => HostsReport::from_selection(cluster_status, &selection),
        };
        output::print_report(&report, args.source.output)?;
    }
    Ok(Exit::Success)
}

/// In whole seconds, like a CSR's `creationTimestamp`.
fn compute_deadline(period: &Period) -> anyhow::Result<Timestamp> {
    let deadline = Timestamp::now().checked_add(period.0).and_then(|time| Timestamp::from_second(time.as_second()));
    deadline.ok().context("invalid --join-for: the deadline is after the year 9999")
}

fn import_hosts(options: &Options, paths: &[PathBuf], join_until: Option<Timestamp>) -> anyhow::Result<()> {
    let mut import = Import::default();
    if let Some(path) = &options.policy {
        let (name, yaml) = read_file(path)?;
        // A redirection to the same file has truncated it by now.
        ensure!(!yaml.is_empty(), "policy {name} is empty; redirect the output to another file");
        import = Import::from_policy(&name, &yaml)?;
    }
    for path in paths {
        let (name, text) = read_file(path)?;
        import.add_file(&name, &text)?;
    }
    let domains = options.build_settings()?.policy.domains.into_iter().map(|domain| domain.0);
    let policy = import.build_policy(domains.collect(), join_until)?;
    policy.warnings.iter().for_each(|warning| output::print_diagnostic("warning", warning));
    output::print_text(&policy.yaml)
}

/// Returns the file's name for messages, and its text.
fn read_file(path: &Path) -> anyhow::Result<(String, String)> {
    let (name, text) = if path == Path::new("-") {
        ("standard input".to_owned(), input::read_text(io::stdin().lock(), MAX_POLICY_BYTES))
    } else {
        (path.display().to_string(), File::open(path).and_then(|file| input::read_text(file, MAX_POLICY_BYTES)))
    };
    text.with_context(|| name.clone()).map(|text| (name, text))
}
