//! Resolves the `HOST` arguments of `history` to the names of admission records.

use std::collections::HashSet;

use analysis::{name_order::strip_namespace, selection::strip_node_prefix};
use rules::model::{admission_record::format_record_name, name::Name};

use super::records::Records;
use crate::{
    cli::snapshot::{Snapshot, select_host},
    report::history::HostHistory,
};

/// A selector matches a record if they have a key in common.
#[derive(PartialEq, Eq, Hash)]
enum MatchKey {
    Record(String),
    /// A host's name without its namespace.
    Host(String),
    /// A Node name that the host claimed, with or without its domain.
    Node(String),
}

fn list_selector_keys(selector: &str) -> impl Iterator<Item = MatchKey> {
    let node = Name::parse_dns_name(strip_node_prefix(selector))
        .map(|name| MatchKey::Node(name.to_string()));
    [
        MatchKey::Record(format_record_name(selector)),
        MatchKey::Host(selector.into()),
    ]
    .into_iter()
    .chain(node)
}

fn list_record_keys(history: &HostHistory) -> impl Iterator<Item = MatchKey> {
    let host = history
        .host
        .as_deref()
        .map(|host| MatchKey::Host(strip_namespace(host).into()));
    let nodes = history
        .entries
        .iter()
        .flat_map(|entry| [Some(entry.node.as_str()), entry.node.get_first_label()]);
    let nodes = nodes.flatten().map(|name| MatchKey::Node(name.into()));
    nodes
        .chain(host)
        .chain([MatchKey::Record(history.record.clone())])
}

/// The names of the records that `selectors` match. One that matches none, such as a Machine's
/// name, selects the record of its host in the inventory.
pub(super) async fn select_record_names(
    records: &Records,
    selectors: &[String],
    load_snapshot: impl AsyncFnOnce() -> anyhow::Result<Snapshot>,
) -> anyhow::Result<HashSet<String>> {
    let selector_keys: HashSet<MatchKey> = selectors
        .iter()
        .flat_map(|selector| list_selector_keys(selector))
        .collect();
    let (mut record_names, mut matched_keys) = (HashSet::new(), HashSet::new());
    let on_record = |history: HostHistory| {
        for key in list_record_keys(&history).filter_map(|key| selector_keys.get(&key)) {
            matched_keys.insert(key);
            record_names.insert(history.record.clone());
        }
    };
    records.visit_records(on_record).await?;
    let is_unmatched =
        |selector: &&String| !list_selector_keys(selector).any(|key| matched_keys.contains(&key));
    let unmatched_selectors: Vec<&String> = selectors.iter().filter(is_unmatched).collect();
    if !unmatched_selectors.is_empty() {
        let store = load_snapshot().await?.store;
        for selector in unmatched_selectors {
            let host = select_host(&store, strip_node_prefix(selector))
                .map_err(|error| anyhow::anyhow!("no admission record matches, and {error}"))?;
            record_names.insert(format_record_name(&host.format_id()));
        }
    }
    Ok(record_names)
}
