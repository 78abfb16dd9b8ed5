//! `history`. It only reads, and prints each admission record as it arrives.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use rules::{
    model::{admission_record::RECORD_NAMESPACE, resource::Kind},
    policy::value::Period,
    text,
};
use serde_json::Value;
use writer::kubernetes::Clusters;

use super::{
    Exit,
    options::Options,
    output,
    snapshot::{Snapshot, select_host},
    source::{Source, warn_about_missing_records},
};
use crate::{
    cluster::saved_objects::select_saved_objects,
    dump::WholeObjectFilter,
    report::history::{HistoryRenderer, HostHistory},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  metal-csr-approver history --since 7d
  metal-csr-approver history worker-0 -o json
  metal-csr-approver history --from admission-records.yaml")]
pub(super) struct Args {
    /// Only these hosts, by host or Node name, even if they have left the inventory [default: all]
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,
    /// Only admissions in this period before now, or before the latest time in a dump, such as 12h or 7d
    #[arg(long, value_name = "DURATION")]
    since: Option<Period>,
    #[command(flatten)]
    source: Source,
}

enum Records {
    /// Listed for each pass, so that none is kept.
    Live(Clusters),
    Saved(Vec<HostHistory>),
}

impl Records {
    async fn visit_records(&self, mut on_record: impl FnMut(HostHistory)) -> anyhow::Result<()> {
        match self {
            Self::Live(clusters) => {
                let collection = clusters.get_collection(Kind::AdmissionRecord);
                let on_item = async |config_map: ConfigMap| {
                    HostHistory::parse(&config_map.name_any(), &config_map.data.unwrap_or_default())
                        .map(&mut on_record);
                };
                collection.list_pages(|params| collection.get_default_path().list(params), on_item).await?;
            }
            Self::Saved(records) => records.iter().cloned().for_each(on_record),
        }
        Ok(())
    }

    /// Replaces each selector that matches no record, such as a Machine's name, with the ID of its host in the inventory.
    async fn resolve_selectors(
        &self,
        selectors: &[String],
        load_snapshot: impl AsyncFnOnce() -> anyhow::Result<Snapshot>,
    ) -> anyhow::Result<Vec<String>> {
        let mut unmatched: BTreeSet<&String> = selectors.iter().collect();
        if !unmatched.is_empty() {
            self.visit_records(|history| unmatched.retain(|selector| !history.matches_selector(selector))).await?;
        }
        let mut resolved: Vec<String> =
            selectors.iter().filter(|selector| !unmatched.contains(selector)).cloned().collect();
        if !unmatched.is_empty() {
            let store = load_snapshot().await?.store;
            for selector in unmatched {
                let host = select_host(&store, selector)
                    .map_err(|error| anyhow::anyhow!("no admission record matches, and {error}"))?;
                resolved.push(host.format_id());
            }
        }
        Ok(resolved)
    }
}

/// An edited file may have values that are not strings. They are read as JSON, so that no record is skipped.
fn parse_saved_records(objects: &[Value]) -> Vec<HostHistory> {
    let parse_record = |((namespace, name), object): ((&str, &str), &Value)| {
        let format_value = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let data = object["data"].as_object().into_iter().flatten();
        let data = data.map(|(key, value)| (key.clone(), format_value(value))).collect();
        HostHistory::parse(name, &data).filter(|_| namespace == RECORD_NAMESPACE)
    };
    select_saved_objects(objects, "ConfigMap").into_iter().filter_map(parse_record).collect()
}

/// Returns the records, the resolved selectors, and the time that `--since` counts back from.
async fn select_records(options: &Options, args: &Args) -> anyhow::Result<(Records, Vec<String>, Timestamp)> {
    if !args.source.is_dump() {
        let clusters = options.connect()?;
        let records = Records::Live(clusters.clone());
        let load_snapshot = async || Snapshot::load_live(options, options.build_settings()?, &clusters).await;
        let selectors = records.resolve_selectors(&args.hosts, load_snapshot).await?;
        return Ok((records, selectors, Timestamp::now()));
    }
    let filter = WholeObjectFilter { namespaces: vec![RECORD_NAMESPACE.into()], ..WholeObjectFilter::default() };
    let settings = options.build_settings()?;
    let dump = args.source.read_dump(options, &settings, filter)?;
    if !dump.objects.kinds.contains(&Kind::AdmissionRecord) {
        warn_about_missing_records("no admission is shown");
    }
    let saved = parse_saved_records(&dump.objects.whole_objects);
    let now = saved.iter().filter_map(HostHistory::get_latest_time).chain(dump.objects.latest_time).max();
    let records = Records::Saved(saved);
    let selectors =
        records.resolve_selectors(&args.hosts, async || Snapshot::from_dump(options, settings, dump)).await?;
    Ok((records, selectors, now.unwrap_or_default()))
}

pub(super) async fn run(options: &Options, args: &Args) -> anyhow::Result<Exit> {
    let (records, selectors, now) = select_records(options, args).await?;
    let start = args.since.as_ref().and_then(|period| now.checked_sub(period.0).ok());
    let mut renderer = HistoryRenderer::new(args.source.output, output::get_terminal_width());
    let mut print_result = Ok(());
    records
        .visit_records(|mut history| {
            let is_selected =
                selectors.is_empty() || selectors.iter().any(|selector| history.matches_selector(selector));
            if is_selected && print_result.is_ok() {
                history.retain_since(start.unwrap_or(Timestamp::MIN));
                print_result = renderer
                    .render_host(&history)
                    .map_err(anyhow::Error::msg)
                    .and_then(|text| output::print_text(&text));
            }
        })
        .await?;
    print_result?;
    output::print_text(&renderer.render_end())?;
    if renderer.invalid_count > 0 {
        output::print_diagnostic(
            "warning",
            &format!("found {}", text::format_count(renderer.invalid_count, "invalid record")),
        );
    }
    Ok(Exit::Success)
}
