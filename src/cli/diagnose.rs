//! `diagnose`. It only reads.

use analysis::{
    diagnosis::{ApprovalFailures, DiagnosisInputs, DiagnosisReport, OtherApprovers},
    host_status::ClusterStatus,
};
use anyhow::Context;
use rules::policy::Policy;
use writer::kubernetes::backoff::retry_with_backoff;

use super::{
    Exit,
    options::{CommandTarget, Options, parse_policy, read_policy_text},
    output,
    snapshot::Snapshot,
    source::Source,
};
use crate::{
    cluster::{approval_failures::read_approval_failures, auto_approval},
    report::{Format, draft::render_draft_policy},
};

const EXAMPLES: &str = "\
Examples:
  metal-csr-approver diagnose
  metal-csr-approver diagnose --from must-gather.tar.gz -o markdown
  metal-csr-approver diagnose --draft-policy > draft-policy.yaml

Exit codes: 0 nothing is held, 1 something is held, 2 the job could not be done. --draft-policy exits 0 or 2.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("output", output::accept_format(Format::Markdown)))]
pub(super) struct Args {
    /// Print the policy in effect with the additions that resolve the causes, for you to review
    #[arg(long, conflicts_with = "output")]
    draft_policy: bool,
    #[command(flatten)]
    source: Source,
}

pub(super) async fn run(options: &Options, args: &Args) -> anyhow::Result<Exit> {
    // Read once, because it may be a pipe.
    let policy_text = options.policy.as_deref().map(read_policy_text).transpose()?;
    let policy = options.policy.as_deref().zip(policy_text.as_deref()).map(|(path, text)| parse_policy(path, text));
    let settings = options.merge_settings(policy.transpose()?.unwrap_or_default(), CommandTarget::Local)?;
    let mut orphan_note = None;
    let (snapshot, cluster, approvers, approval_failures) = if args.source.is_dump() {
        let dump = args.source.read_dump(options, &settings, auto_approval::build_dump_filter())?;
        let approvers = auto_approval::find_saved_approvers(&dump.objects.whole_objects);
        (
            Snapshot::from_dump(options, settings, dump)?,
            args.source.describe_dump(),
            approvers,
            ApprovalFailures::default(),
        )
    } else {
        let clusters = options.connect()?;
        let approvers = retry_with_backoff(async || auto_approval::read_other_approvers(&clusters.main).await);
        let (snapshot, approvers) = tokio::join!(Snapshot::load_live(options, settings, &clusters), approvers);
        let snapshot = snapshot?;
        orphan_note = super::credentials::describe_orphans(&clusters, &snapshot.store).await;
        let failures =
            retry_with_backoff(async || read_approval_failures(&clusters.main, &snapshot.store).await).await?;
        (snapshot, clusters.main.get_server().to_owned(), approvers?, failures)
    };
    let Snapshot { mut store, lookups, now, settings_source } = snapshot;
    lookups.resolve_lookups(&mut store, |store| ClusterStatus::new(store, now).required_lookups).await;
    if args.draft_policy {
        let base = policy_text.or(settings_source.adopted_policy_text).unwrap_or_else(|| "{}".into());
        let draft = render_draft_policy(&store, &base, &settings_source.omitted_keys)
            .context("cannot read the policy in effect")?;
        Policy::parse(&draft).context("the drafted policy is invalid")?;
        return output::print_text(&draft).map(|()| Exit::Success);
    }
    let other_approvers = OtherApprovers { cluster_flags: options.format_cluster_flags(), ..approvers };
    let settings_source = settings_source.describe();
    let mut report = DiagnosisReport::new(
        &store,
        &DiagnosisInputs { cluster, now, settings_source, other_approvers, approval_failures },
    );
    report.notes.extend(orphan_note);
    match args.source.output {
        Format::Markdown => output::print_text(&crate::report::diagnosis::render_markdown(&report))?,
        format => output::print_report(&report, format)?,
    }
    Ok(if report.has_holds() { Exit::Held } else { Exit::Success })
}
