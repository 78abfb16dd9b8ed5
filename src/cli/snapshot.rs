//! One reading of a cluster, live or saved, for the commands that do not watch.

use analysis::{host_status::Subject, name_order::sort_names, selection};
use anyhow::{anyhow, bail};
use jiff::Timestamp;
use rules::{
    inventory::Host,
    policy::settings::Settings,
    store::{Store, TrackingReader},
    text,
};
use writer::{
    controller::{cache::Cache, list::ListOrder, lookup::Lookups},
    kubernetes::Clusters,
};

use super::{
    options::Options,
    settings_source::{SettingsSource, resolve_live_settings},
    source::{SavedCluster, Source},
};
use crate::dump::WholeObjectFilter;

pub(super) struct Snapshot {
    pub store: Store,
    pub lookups: Lookups,
    /// For a dump, the latest time in it.
    pub now: Timestamp,
    /// The source of `store.settings`.
    pub settings_source: SettingsSource,
}

impl Snapshot {
    /// `settings` are those of the command line. A controller's settings are adopted here.
    pub(super) async fn load(
        options: &Options,
        settings: Settings,
        source: &Source,
    ) -> anyhow::Result<Self> {
        if !source.is_dump() {
            return Self::load_live(options, settings, &options.connect()?).await;
        }
        let dump = source.read_dump(options, &settings, WholeObjectFilter::default())?;
        Self::from_dump(options, settings, dump)
    }

    pub(super) fn from_dump(
        options: &Options,
        settings: Settings,
        dump: SavedCluster,
    ) -> anyhow::Result<Self> {
        let (store, now, settings_source) = dump.build_store(options, settings)?;
        require_one_cluster(&store)?;
        Ok(Self {
            lookups: Lookups::new(&store.settings.policy, None)?,
            store,
            now,
            settings_source,
        })
    }

    pub(super) async fn load_live(
        options: &Options,
        settings: Settings,
        clusters: &Clusters,
    ) -> anyhow::Result<Self> {
        let (settings, settings_source) =
            resolve_live_settings(options, settings, clusters).await?;
        let store = Cache::load(clusters, settings, ListOrder::new_concurrent())
            .await?
            .into_store();
        require_one_cluster(&store)?;
        let lookups = Lookups::new(&store.settings.policy, Some(clusters.main.clone()))?;
        Ok(Self {
            store,
            lookups,
            now: Timestamp::now(),
            settings_source,
        })
    }
}

pub(super) fn require_one_cluster(store: &Store) -> anyhow::Result<()> {
    match store.get_cluster_ambiguity() {
        Some(ambiguity) => bail!("--cluster-name NAME or NAMESPACE/NAME is required: {ambiguity}"),
        None => Ok(()),
    }
}

/// For each selector: the host that it names, or else a Node or a requested name that matches no
/// host.
pub(super) fn select_subjects(store: &Store, selectors: &[String]) -> anyhow::Result<Vec<Subject>> {
    let subjects = selection::find_subjects(store, selectors.iter().map(String::as_str));
    let require_subject = |(subject, selector): (Option<Subject>, &String)| {
        subject
            .ok_or_else(|| describe_invalid_selector(store, selection::strip_node_prefix(selector)))
    };
    subjects
        .into_iter()
        .zip(selectors)
        .map(require_subject)
        .collect()
}

/// The one host that `selector` names.
pub(super) fn select_host<'a>(store: &'a Store, selector: &str) -> anyhow::Result<&'a Host> {
    match TrackingReader::new(store).list_selected_hosts(selector)[..] {
        [host] => Ok(host),
        _ => Err(describe_invalid_selector(store, selector)),
    }
}

/// The error for a `selector` that names no host, or several.
fn describe_invalid_selector(store: &Store, selector: &str) -> anyhow::Error {
    let hosts = TrackingReader::new(store).list_selected_hosts(selector);
    if !hosts.is_empty() {
        return anyhow!(
            "{} could mean {}",
            text::quote_text(selector),
            text::format_list(hosts)
        );
    }
    let all_hosts = store.get_inventory().list_hosts();
    let similar = sort_names(
        all_hosts
            .filter(|host| host.get_key().name.contains(selector))
            .map(ToString::to_string),
    );
    let hint = if similar.is_empty() {
        "`metal-csr-approver hosts` lists them".into()
    } else {
        format!("hosts with a similar name: {}", text::format_list(similar))
    };
    anyhow!("{} matches no host; {hint}", text::quote_text(selector))
}
