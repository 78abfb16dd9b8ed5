//! `history`. It only reads.

mod records;
mod selection;
mod time_bound;

use std::collections::HashSet;

use jiff::Timestamp;
use rules::{
    model::{admission_record::RECORD_NAMESPACE, resource::Kind},
    text,
};

use self::{
    records::{Records, parse_saved_records},
    selection::select_record_names,
    time_bound::{TimeBound, resolve_period},
};
use super::{
    Exit,
    options::Options,
    output,
    snapshot::Snapshot,
    source::{Source, warn_about_missing_records},
};
use crate::{
    dump::WholeObjectFilter,
    report::{
        Format,
        history::{HistoryRenderer, HostHistory},
    },
};

const EXAMPLES: &str = "\
Examples:
  metal-csr-approver history --since 7d
  metal-csr-approver history --since 2027-01-01 --until 2027-01-31
  metal-csr-approver history worker-0 -o wide
  metal-csr-approver history --from admission-records.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("output", output::accept_format(Format::Wide)))]
pub(super) struct Args {
    /// Only these hosts, by host or Node name, even if they have left the inventory [default: all]
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,
    /// Only entries from this time on: a date or time (UTC unless it has a zone), or a duration
    /// such as 12h or 7d before now, or before the latest time in a dump
    #[arg(long, value_name = "TIME")]
    since: Option<TimeBound>,
    /// Only entries up to this time, in the same forms; a date includes that day
    #[arg(long, value_name = "TIME")]
    until: Option<TimeBound>,
    #[command(flatten)]
    source: Source,
}

struct Selection {
    records: Records,
    /// `None` selects every record.
    record_names: Option<HashSet<String>>,
    /// The time that a duration counts back from.
    now: Timestamp,
}

impl Selection {
    async fn new(
        records: Records,
        selectors: &[String],
        now: Timestamp,
        load_snapshot: impl AsyncFnOnce() -> anyhow::Result<Snapshot>,
    ) -> anyhow::Result<Self> {
        let record_names = match selectors {
            [] => None,
            _ => Some(select_record_names(&records, selectors, load_snapshot).await?),
        };
        Ok(Self {
            records,
            record_names,
            now,
        })
    }
}

async fn select_records(options: &Options, args: &Args) -> anyhow::Result<Selection> {
    if !args.source.is_dump() {
        let clusters = options.connect()?;
        let load_snapshot =
            async || Snapshot::load_live(options, options.build_settings()?, &clusters).await;
        return Selection::new(
            Records::Live(clusters.clone()),
            &args.hosts,
            Timestamp::now(),
            load_snapshot,
        )
        .await;
    }
    let filter = WholeObjectFilter {
        namespaces: vec![RECORD_NAMESPACE.into()],
        ..WholeObjectFilter::default()
    };
    let settings = options.build_settings()?;
    let dump = args.source.read_dump(options, &settings, filter)?;
    if !dump.objects.kinds.contains(&Kind::AdmissionRecord) {
        warn_about_missing_records("no admission is shown");
    }
    let saved = parse_saved_records(&dump.objects.whole_objects);
    let now = saved
        .iter()
        .filter_map(HostHistory::get_latest_time)
        .chain(dump.objects.latest_time)
        .max();
    let load_snapshot = async || Snapshot::from_dump(options, settings, dump);
    Selection::new(
        Records::Saved(saved),
        &args.hosts,
        now.unwrap_or_default(),
        load_snapshot,
    )
    .await
}

pub(super) async fn run(options: &Options, args: &Args) -> anyhow::Result<Exit> {
    let Selection {
        records,
        record_names,
        now,
    } = select_records(options, args).await?;
    let period = resolve_period(args.since, args.until, now)?;
    let mut renderer = HistoryRenderer::new(args.source.output, output::get_terminal_width());
    let mut print_result = Ok(());
    let on_record = |mut history: HostHistory| {
        let is_selected = record_names
            .as_ref()
            .is_none_or(|names| names.contains(&history.record));
        if is_selected && print_result.is_ok() {
            history.retain_period(&period);
            let text = renderer.render_host(history).map_err(anyhow::Error::msg);
            print_result = text.and_then(|text| output::print_text(&text));
        }
    };
    records.visit_records(on_record).await?;
    print_result?;
    let invalid_count = renderer.invalid_count;
    output::print_text(&renderer.render_end())?;
    if invalid_count > 0 {
        output::print_diagnostic(
            "warning",
            &format!(
                "found {}",
                text::format_count(invalid_count, "invalid record")
            ),
        );
    }
    Ok(Exit::Success)
}
