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
    options::{CommandTarget, Options, parse_policy},
    output,
    snapshot::{Snapshot, select_subjects},
    source::Source,
};
use crate::{
    import::{self, HostSelection, Import, ImportError, PolicyEditor},
    report::hosts::HostsReport,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  metal-csr-approver hosts
  metal-csr-approver hosts worker-0 worker-1
  metal-csr-approver hosts --import install-config.yaml --join-for 2h > policy.yaml
  metal-csr-approver hosts worker-3 --import network.xml --join-for 2h --policy policy.yaml > \
                        new.yaml
  metal-csr-approver hosts --export > policy.yaml")]
#[command(group = clap::ArgGroup::new("draft").conflicts_with("output"))]
pub(super) struct HostsArgs {
    /// Only these hosts, by object name, hostname or Node name. Write them before --import
    /// [default: all]
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,
    /// Print a policy with the hosts of install-config.yaml, agent-config.yaml, nodes-config.yaml
    /// or `virsh net-dumpxml` output, merged into --policy if given; - is standard input. Needs no
    /// cluster
    #[arg(long, value_name = "FILE", num_args = 1.., group = "draft", conflicts_with = "from")]
    import: Vec<PathBuf>,
    /// Print a policy with the names and addresses that the Nodes report, merged into the policy in
    /// effect, for you to review
    #[arg(long, group = "draft")]
    pub export: bool,
    /// With --import or --export, let the added and the named hosts join for this long from now,
    /// such as 90m or 2h
    #[arg(long, value_name = "DURATION", requires = "draft")]
    join_for: Option<Period>,
    #[command(flatten)]
    source: Source,
}

pub(super) async fn run(options: &Options, args: &HostsArgs) -> anyhow::Result<Exit> {
    if args.export || !args.import.is_empty() {
        print_policy(options, args).await?;
    } else {
        print_hosts(options, args).await?;
    }
    Ok(Exit::Success)
}

async fn print_hosts(options: &Options, args: &HostsArgs) -> anyhow::Result<()> {
    let Snapshot {
        mut store,
        lookups,
        now,
        ..
    } = load_snapshot(options, &args.source).await?;
    lookups
        .resolve_lookups(&mut store, |store| {
            ClusterStatus::new(store, now).required_lookups
        })
        .await;
    let selection = select_subjects(&store, &args.hosts)?;
    let cluster_status = ClusterStatus::new(&store, now);
    let report = match selection[..] {
        [] => HostsReport::new(&cluster_status),
        _ => HostsReport::from_selection(cluster_status, &selection),
    };
    output::print_report(&report, args.source.output)
}

/// `--import` and `--export`.
async fn print_policy(options: &Options, args: &HostsArgs) -> anyhow::Result<()> {
    let join_until = args.join_for.as_ref().map(compute_deadline).transpose()?;
    let selection = HostSelection {
        names: args.hosts.clone(),
        join_until,
    };
    // Read once, because it may be a pipe.
    let mut base = options
        .policy
        .as_deref()
        .map(read_base_policy)
        .transpose()?;
    let policy = options
        .policy
        .as_deref()
        .zip(base.as_ref())
        .map(|(path, (_, yaml))| parse_policy(path, yaml));
    let settings = options.merge_settings(
        policy.transpose()?.unwrap_or_default(),
        CommandTarget::Local,
    )?;
    let edited = if args.export {
        let Snapshot {
            store,
            settings_source,
            ..
        } = Snapshot::load(options, settings, &args.source).await?;
        base = base.or(settings_source
            .adopted_policy_text
            .map(|yaml| ("in effect".into(), yaml)));
        import::export_nodes(&store, create_editor(base.as_ref())?, &selection)?
    } else {
        let mut import = Import::default();
        for path in &args.import {
            let (name, text) = read_file(path)?;
            import.add_file(&name, &text)?;
        }
        let domains = settings
            .policy
            .domains
            .into_iter()
            .map(|domain| domain.0)
            .collect();
        import.build_policy(create_editor(base.as_ref())?, &selection, domains)?
    };
    // Without a base policy, the output itself is the list of additions.
    if base.is_some() {
        edited
            .changes
            .iter()
            .for_each(|change| output::print_diagnostic("note", change));
    }
    edited
        .warnings
        .iter()
        .for_each(|warning| output::print_diagnostic("warning", warning));
    output::print_text(&edited.yaml)
}

/// Warns about orphaned credentials, which no dump holds.
async fn load_snapshot(options: &Options, source: &Source) -> anyhow::Result<Snapshot> {
    let settings = options.build_settings()?;
    if source.is_dump() {
        return Snapshot::load(options, settings, source).await;
    }
    let clusters = options.connect()?;
    let snapshot = Snapshot::load_live(options, settings, &clusters).await?;
    if let Some(warning) = super::credentials::describe_orphans(&clusters, &snapshot.store).await {
        output::print_diagnostic("warning", &warning);
    }
    Ok(snapshot)
}

/// In whole seconds, like a CSR's `creationTimestamp`.
fn compute_deadline(period: &Period) -> anyhow::Result<Timestamp> {
    let deadline = Timestamp::now()
        .checked_add(period.0)
        .and_then(|time| Timestamp::from_second(time.as_second()));
    deadline
        .ok()
        .context("invalid --join-for: the deadline is after the year 9999")
}

fn read_base_policy(path: &Path) -> anyhow::Result<NamedText> {
    let (name, yaml) = read_file(path)?;
    // A redirection to the same file has truncated it by now.
    ensure!(
        !yaml.is_empty(),
        "policy {name} is empty; redirect the output to another file"
    );
    Ok((name, yaml))
}

fn create_editor(base: Option<&NamedText>) -> Result<PolicyEditor, ImportError> {
    base.map_or_else(
        || Ok(PolicyEditor::default()),
        |(name, yaml)| PolicyEditor::from_policy(name, yaml),
    )
}

/// A file's name for messages, and its text.
type NamedText = (String, String);

fn read_file(path: &Path) -> anyhow::Result<NamedText> {
    let (name, text) = if path == Path::new("-") {
        (
            "standard input".to_owned(),
            input::read_text(io::stdin().lock(), MAX_POLICY_BYTES),
        )
    } else {
        (
            path.display().to_string(),
            File::open(path).and_then(|file| input::read_text(file, MAX_POLICY_BYTES)),
        )
    };
    text.with_context(|| name.clone()).map(|text| (name, text))
}
