//! The report of `hosts`: one row for each host, then the details and warnings.

use std::collections::HashMap;

use analysis::{
    host_status::{ClusterStatus, HostProgress, Stage, Subject},
    name_order::{find_common_namespace, group_by_key, sort_names, strip_namespace},
    selection::SubjectSet,
    warnings::HostWarnings,
};
use jiff::Timestamp;
use rules::{
    inventory::{Host, RecordCondition, dedup_evidence},
    model::name::Name,
    store::TrackingReader,
    text,
};
use serde::Serialize;

use crate::report::{
    Report, TextWriter,
    requests::MIN_GROUP_SIZE,
    text_writer::{Cell, PLAIN, SUCCESS_STYLE, WARNING_STYLE},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HostEntry {
    host: String,
    state: String,
    /// Whether it is paused or under remediation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conditions: Vec<&'static str>,
    live: bool,
    /// Whether a first client CSR created now would be in time, for a host with no Node.
    open: bool,
    window_closes: Option<Timestamp>,
    names: Vec<String>,
    addresses: Vec<String>,
    node: Option<String>,
    /// The only user that may request its first client certificate.
    requestor: Option<String>,
    progress: Stage,
    detail: String,
    #[serde(rename = "troubles")]
    warnings: Vec<String>,
    #[serde(skip)]
    cause_hash: u64,
    /// The one of `names` that its Node matches.
    #[serde(skip)]
    matched_name: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostsReport {
    hosts: Vec<HostEntry>,
    trusted_domains: Vec<String>,
    nodes_without_host: Vec<String>,
    held_requests_without_host: Vec<String>,
    hosts_of_other_clusters: usize,
    #[serde(skip)]
    namespaces: String,
    #[serde(skip)]
    is_selection: bool,
    #[serde(skip)]
    requires_host_credential: bool,
}

fn list_state_labels(host: &Host) -> Vec<&'static str> {
    let conditions = [
        (RecordCondition::Paused, "paused"),
        (RecordCondition::UnderRemediation, "under remediation"),
    ];
    conditions
        .iter()
        .filter(|(condition, _)| host.has_condition(condition))
        .map(|(_, label)| *label)
        .collect()
}

impl HostEntry {
    fn new<'a>(
        cluster_status: &ClusterStatus<'a>,
        progress: &HostProgress<'a>,
        warnings: &HostWarnings<'a>,
    ) -> Self {
        let (host, reader) = (progress.host, TrackingReader::new(cluster_status.store));
        let window = reader.get_join_window(host);
        let has_node = progress.node.or(progress.probable_node).is_some();
        let may_join = host.is_live() && !host.has_condition(&RecordCondition::UnderRemediation);
        let open = may_join && !has_node && cluster_status.now <= window.get_end_time();
        let addresses = dedup_evidence(host.list_addresses())
            .filter(|evidence| reader.get_address_reservation(*evidence.value).is_none());
        let name_evidence = progress
            .node
            .and_then(|node| reader.get_name_evidence(&node.name, host));
        Self {
            host: host.to_string(),
            state: match host.list_records().find(|record| !record.state.is_empty()) {
                Some(record) => text::escape_text(&record.state),
                None if host.is_node() => "registered".into(),
                None if host.is_policy_only() && open => "listed, open".into(),
                None if host.is_policy_only() => "listed".into(),
                None => String::new(),
            },
            conditions: list_state_labels(host),
            live: host.is_live(),
            open,
            window_closes: window.end.map(|end| end.time),
            names: dedup_evidence(host.list_all_names())
                .map(|name| name.value.to_string())
                .collect(),
            addresses: addresses.map(|address| address.value.to_string()).collect(),
            node: progress.node.map(|node| node.name.to_string()),
            requestor: host
                .get_requestor()
                .map(|requestor| text::escape_text(requestor.username.unwrap_or("unknown"))),
            progress: progress.stage,
            detail: progress.detail.clone(),
            // The other warnings are about inventory, which a registered Node lacks.
            warnings: if host.is_node() {
                progress.held_client_csr.iter().cloned().collect()
            } else {
                warnings.list_warnings(progress)
            },
            cause_hash: progress.cause_hash,
            matched_name: name_evidence.map(|evidence| evidence.value.to_string()),
        }
    }

    /// The name that its Node matches comes first, because a long cell is truncated. Otherwise
    /// `host_cell` is omitted beside other names: the HOST column has it.
    fn format_names(&self, host_cell: &str) -> String {
        let matched_name = self.matched_name.as_deref();
        let is_redundant =
            |name: &str| Some(name) == matched_name || (name == host_cell && self.names.len() > 1);
        let other_names = self
            .names
            .iter()
            .map(String::as_str)
            .filter(|name| !is_redundant(name));
        matched_name
            .into_iter()
            .chain(other_names)
            .collect::<Vec<_>>()
            .join(",")
    }
}

impl HostsReport {
    pub fn new(cluster_status: &ClusterStatus) -> Self {
        let (warnings, store) = (
            HostWarnings::new(cluster_status.store),
            cluster_status.store,
        );
        let (registered_nodes, other_nodes): (Vec<_>, Vec<_>) = cluster_status
            .list_node_progress()
            .into_iter()
            .partition(|progress| progress.is_registered_node(store));
        let hosts = cluster_status.hosts.iter().chain(&registered_nodes);
        let hosts = hosts.map(|progress| HostEntry::new(cluster_status, progress, &warnings));
        let other_nodes = other_nodes.iter().filter_map(|progress| progress.node);
        let unmatched_holds = cluster_status.unmatched_holds.iter().map(|csr| {
            text::escape_text(&format!("{} ({})", csr.name, text::format_list(&csr.node)))
        });
        Self {
            hosts: hosts.collect(),
            trusted_domains: store
                .get_trusted_domains()
                .iter()
                .map(ToString::to_string)
                .collect(),
            nodes_without_host: sort_names(other_nodes.map(|node| node.name.to_string())),
            held_requests_without_host: unmatched_holds.collect(),
            hosts_of_other_clusters: cluster_status.foreign_host_count,
            is_selection: false,
            requires_host_credential: store.settings.policy.require_host_credential,
            namespaces: text::format_list(&store.settings.namespaces),
        }
    }

    /// Only the hosts and the Nodes without a host that `selection` has.
    pub fn from_selection(mut cluster_status: ClusterStatus, selection: &[Subject]) -> Self {
        let selection: SubjectSet = selection.iter().collect();
        let is_selected = |name: &Name| selection.contains_node(name);
        cluster_status
            .hosts
            .retain(|progress| selection.contains_progress(progress));
        cluster_status
            .unmatched_nodes
            .retain(|node| is_selected(&node.name));
        cluster_status
            .unmatched_holds
            .retain(|csr| csr.node.as_ref().is_some_and(is_selected));
        Self {
            is_selection: true,
            ..Self::new(&cluster_status)
        }
    }

    /// A detail or a warning that several hosts share is written once.
    fn write_details(&self, writer: &mut TextWriter) {
        fn list_items(entry: &HostEntry) -> impl Iterator<Item = (Item<'_>, &HostEntry)> {
            let has_joined = matches!(entry.progress, Stage::Joined | Stage::Serving);
            let keys = (!has_joined)
                .then_some(Item::Detail(entry.cause_hash))
                .into_iter()
                .chain(entry.warnings.iter().map(Item::Warning));
            keys.map(move |key| (key, entry))
        }
        let mut group_sizes = HashMap::new();
        for group in group_by_key(self.hosts.iter().flat_map(list_items), |(key, _)| *key) {
            let (key, first) = group[0];
            group_sizes.insert(key, group.len());
            if group.len() >= MIN_GROUP_SIZE {
                let names =
                    text::format_list(group.iter().map(|(_, entry)| strip_namespace(&entry.host)));
                writer.write_heading(&format!("{} hosts: {names}", group.len()));
                let example = format!(
                    "For example, {}: {}",
                    strip_namespace(&first.host),
                    first.detail
                );
                write_item(writer, key, &example);
            }
        }
        for entry in &self.hosts {
            let mut items = list_items(entry)
                .filter(|(key, _)| group_sizes[key] < MIN_GROUP_SIZE)
                .peekable();
            if items.peek().is_some() {
                writer.write_heading(&entry.host);
            }
            items.for_each(|(key, _)| write_item(writer, key, &entry.detail));
        }
    }

    fn write_table(&self, writer: &mut TextWriter) {
        let namespace = find_common_namespace(self.hosts.iter().map(|entry| &*entry.host));
        let has_requestors = self.hosts.iter().any(|entry| entry.requestor.is_some());
        let default_requestor = if self.requires_host_credential {
            "none"
        } else {
            "shared"
        };
        let rows = self.hosts.iter().map(|entry| {
            let host = entry.host.strip_prefix(namespace).unwrap_or(&entry.host);
            let style = match entry.progress {
                Stage::Joined | Stage::Serving => SUCCESS_STYLE,
                Stage::Held | Stage::Silent => WARNING_STYLE,
                _ => PLAIN,
            };
            [
                host.into(),
                std::iter::once(&*entry.state)
                    .filter(|state| !state.is_empty())
                    .chain(entry.conditions.iter().copied())
                    .collect::<Vec<_>>()
                    .join(", ")
                    .into(),
                Cell(entry.progress.to_string(), style),
                entry.node.clone().unwrap_or_default().into(),
                entry.format_names(host).into(),
                entry.addresses.join(",").into(),
                entry
                    .requestor
                    .as_deref()
                    .unwrap_or(default_requestor)
                    .into(),
            ]
        });
        writer.write_table(
            [
                "HOST",
                "STATE",
                "PROGRESS",
                "NODE",
                "NAMES",
                "ADDRESSES",
                "REQUESTOR",
            ],
            if has_requestors {
                &["ADDRESSES", "NAMES", "REQUESTOR", "STATE"]
            } else {
                &["REQUESTOR", "ADDRESSES", "NAMES", "STATE"]
            },
            rows,
        );
    }
}

/// A paragraph about a host: its detail, by the hash of its cause, or a warning.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item<'a> {
    Detail(u64),
    Warning(&'a String),
}

fn write_item(writer: &mut TextWriter, item: Item, detail: &str) {
    match item {
        Item::Detail(_) => writer.write_paragraph("  - ", PLAIN, detail),
        Item::Warning(warning) => writer.write_paragraph("  ! ", WARNING_STYLE, warning),
    }
}

impl Report for HostsReport {
    fn write(&self, writer: &mut TextWriter) {
        if self.hosts.is_empty() && !self.is_selection {
            writer.write_line(&format!(
                "No hosts in {}. Check --inventory-namespace and --cluster-name, or give a policy \
                 that has hosts or trustRegisteredNodes.",
                self.namespaces
            ));
        } else if !self.hosts.is_empty() {
            self.write_table(writer);
        }
        self.write_details(writer);
        if !self.nodes_without_host.is_empty() {
            writer.write_heading("Nodes that match no host");
            writer.write_paragraph(
                "  ! ",
                WARNING_STYLE,
                &format!(
                    "{}. Their serving CSRs are held.",
                    text::format_list(&self.nodes_without_host)
                ),
            );
        }
        if !self.held_requests_without_host.is_empty() {
            writer.write_heading("Held requests that match no host");
            let requests = text::format_list(&self.held_requests_without_host);
            writer.write_paragraph(
                "  ! ",
                WARNING_STYLE,
                &format!(
                    "{requests}. A host with no CSR may have sent one of these under another \
                     name: run `explain`."
                ),
            );
        }
        writer.write_blank_line();
        writer.write_line(&format!(
            "Trusted domains: {}.",
            text::format_list(&self.trusted_domains)
        ));
        if self.hosts_of_other_clusters > 0 {
            writer.write_line(&format!(
                "Not shown: {} not tied to this cluster.",
                text::format_count(self.hosts_of_other_clusters, "host")
            ));
        }
    }
}
