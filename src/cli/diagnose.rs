//! `diagnose`. Without `--apply` it only reads.

mod apply;
mod prompt;

use std::collections::HashSet;

use analysis::{
    diagnosis::{ApprovalFailures, DiagnosisInputs, DiagnosisReport, OtherApprovers},
    host_status::ClusterStatus,
    plan::Plan,
};
use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use rules::{
    model::admission_record::RECORD_NAMESPACE,
    policy::{Policy, settings::Settings},
};
use writer::kubernetes::{Clusters, backoff::retry_with_backoff, error::ignore_status};

use super::{
    Exit,
    options::Options,
    output,
    settings_source::{SettingsOrigin, SettingsSource},
    snapshot::Snapshot,
    source::Source,
};
use crate::{
    cluster::{
        approval_failures::read_approval_failures,
        auto_approval,
        saved_fixes::{self, CONFIG_MAP_NAME, SavedFixes},
    },
    report::{Format, diagnosis::render_markdown, draft::render_draft_policy},
};

const EXAMPLES: &str = "\
Examples:
  metal-csr-approver diagnose
  metal-csr-approver diagnose --apply
  metal-csr-approver diagnose --from must-gather.tar.gz -o markdown
  metal-csr-approver diagnose --draft-policy > draft-policy.yaml

Exit codes: 0 nothing is held, 1 something is held, 2 the job could not be done. --draft-policy \
                        exits 0 or 2, and --apply exits 1 only if it is interrupted.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("output", output::accept_format(Format::Markdown)))]
pub(super) struct Args {
    /// Ask about each fix, and save those that you confirm in the cluster; needs a terminal
    #[arg(long, conflicts_with_all = ["output", "from", "draft_policy"])]
    apply: bool,
    /// Print the policy in effect, with each proposed addition as a comment that starts with #+
    #[arg(long, conflicts_with = "output")]
    draft_policy: bool,
    #[command(flatten)]
    source: Source,
}

impl Args {
    pub(super) fn writes_policy(&self) -> bool {
        self.apply || self.draft_policy
    }
}

/// What `diagnose` reads from a cluster or a dump.
struct Reading {
    snapshot: Snapshot,
    /// The API server, or the dump.
    cluster: String,
    other_approvers: OtherApprovers,
    approval_failures: ApprovalFailures,
    /// Whether or not they are in effect.
    saved_fixes: Option<ConfigMap>,
}

fn read_dump(options: &Options, settings: Settings, source: &Source) -> anyhow::Result<Reading> {
    let dump = source.read_dump(options, &settings, auto_approval::build_dump_filter())?;
    Ok(Reading {
        cluster: source.describe_dump(),
        other_approvers: auto_approval::find_saved_approvers(&dump.objects.whole_objects),
        approval_failures: ApprovalFailures::default(),
        saved_fixes: saved_fixes::find_config_map(&dump.objects.whole_objects),
        snapshot: Snapshot::from_dump(options, settings, dump)?,
    })
}

async fn read_live(
    options: &Options,
    settings: Settings,
    clusters: &Clusters,
) -> anyhow::Result<Reading> {
    let client = &clusters.main;
    let (snapshot, other_approvers, saved_fixes) = tokio::join!(
        Snapshot::load_live(options, settings, clusters),
        retry_with_backoff(async || auto_approval::read_other_approvers(client).await),
        saved_fixes::read_config_map(client),
    );
    let snapshot = snapshot?;
    Ok(Reading {
        cluster: client.get_server().to_owned(),
        other_approvers: other_approvers?,
        approval_failures: retry_with_backoff(async || {
            read_approval_failures(client, &snapshot.store).await
        })
        .await?,
        saved_fixes: ignore_status(saved_fixes, &[403])?.flatten(),
        snapshot,
    })
}

pub(super) async fn run(options: &Options, args: &Args) -> anyhow::Result<Exit> {
    if args.apply {
        prompt::require_terminal()?;
    }
    let (settings, policy_text) = options.build_settings_with_text()?;
    let clusters = if args.source.is_dump() {
        None
    } else {
        Some(options.connect()?)
    };
    let Reading {
        snapshot,
        cluster,
        other_approvers,
        approval_failures,
        saved_fixes,
    } = match &clusters {
        Some(clusters) => Box::pin(read_live(options, settings, clusters)).await?,
        None => read_dump(options, settings, &args.source)?,
    };
    let Snapshot {
        mut store,
        lookups,
        now,
        settings_source,
    } = snapshot;
    lookups
        .resolve_lookups(&mut store, |store| {
            ClusterStatus::new(store, now).required_lookups
        })
        .await;
    let base_policy = settings_source.get_base_policy(policy_text.as_deref());
    let unused_fixes_note = describe_unused_fixes(saved_fixes.as_ref(), &settings_source);

    if args.draft_policy {
        unused_fixes_note
            .iter()
            .for_each(|note| output::print_diagnostic("note", note));
        let plan = Plan::new(&store, now, &HashSet::new());
        let draft = render_draft_policy(&store, &plan, &base_policy)
            .context("cannot read the policy in effect")?;
        Policy::parse(&draft).context("the drafted policy is invalid")?;
        return output::print_text(&draft).map(|()| Exit::Success);
    }
    if args.apply
        && let Some(clusters) = &clusters
    {
        unused_fixes_note
            .iter()
            .for_each(|note| output::print_diagnostic("note", note));
        let inputs = apply::Inputs {
            options,
            clusters,
            settings_source: &settings_source,
            policy_text: base_policy.yaml,
            // Invalid ones have already been an error, unless they are not in effect.
            saved_fixes: &SavedFixes::parse(saved_fixes.as_ref()).unwrap_or_default(),
        };
        return Box::pin(apply::run(inputs, store, now)).await;
    }
    let inputs = DiagnosisInputs {
        cluster,
        now,
        settings_source: settings_source.describe(),
        other_approvers: OtherApprovers {
            cluster_flags: options.format_cluster_flags(),
            ..other_approvers
        },
        approval_failures,
    };
    let mut report = DiagnosisReport::new(&store, &inputs);
    report.notes.extend(unused_fixes_note);
    if let Some(clusters) = &clusters {
        report
            .notes
            .extend(super::credentials::describe_orphans(clusters, &store).await);
    }
    match args.source.output {
        Format::Markdown => output::print_text(&render_markdown(&report))?,
        format => output::print_report(&report, format)?,
    }
    Ok(if report.has_holds() {
        Exit::Held
    } else {
        Exit::Success
    })
}

fn describe_unused_fixes(
    config_map: Option<&ConfigMap>,
    settings_source: &SettingsSource,
) -> Option<String> {
    let has_none = SavedFixes::parse(config_map).is_ok_and(|fixes| fixes.is_empty());
    if has_none || settings_source.origin == SettingsOrigin::SavedFixes {
        return None;
    }
    Some(format!(
        "The saved fixes in ConfigMap {RECORD_NAMESPACE}/{CONFIG_MAP_NAME} are not in effect. \
         `policy show --controller none` prints them as a policy."
    ))
}
