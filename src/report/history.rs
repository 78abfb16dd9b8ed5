//! `history`: the entries of the admission records, rendered one host at a time so that none is kept.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rules::{
    model::{
        admission_record::{
            Claim, FORMAT_VERSION, HistoryEntry, MAX_HISTORY_ENTRIES, RECORD_NAME_PREFIX, format_history_key,
            format_record_name,
        },
        name::Name,
    },
    text,
};
use serde::Serialize;

use crate::report::{
    Format, Report, TextWriter,
    text_writer::{PLAIN, WARNING_STYLE},
};

const SCOPE_NOTE: &str = "Each entry was written just before the approval of a client request. It shows what \
    metal-csr-approver decided, not that the approval was stored or a certificate issued. Serving requests and other \
    approvers leave no entry.";

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostHistory {
    /// `None` if the record has no valid `data.host`.
    host: Option<String>,
    /// The ConfigMap's name.
    record: String,
    /// Oldest first.
    entries: Vec<HistoryEntry>,
    /// Older entries that newer ones have replaced, if they could be in the selected period.
    overwritten_count: u64,
    errors: Vec<String>,
}

fn escape_entry(mut entry: HistoryEntry) -> HistoryEntry {
    let recovery =
        entry.recovery.iter_mut().flat_map(|recovery| recovery.user.iter_mut().chain([&mut recovery.source]));
    for value in recovery.chain([&mut entry.csr, &mut entry.requestor, &mut entry.public_key, &mut entry.evidence]) {
        *value = text::escape_text(value);
    }
    entry
}

impl HostHistory {
    /// Keeps the valid entries of an invalid record. `None` for a ConfigMap that is no admission record.
    pub fn parse(record_name: &str, data: &BTreeMap<String, String>) -> Option<Self> {
        record_name.strip_prefix(RECORD_NAME_PREFIX)?;
        let get_value = |key: &str| data.get(key).map_or("", String::as_str);
        let host =
            data.get("host").filter(|host| format_record_name(host) == record_name).map(|host| text::escape_text(host));
        let mut history =
            Self { host, record: record_name.into(), entries: Vec::new(), overwritten_count: 0, errors: Vec::new() };
        let errors = &mut history.errors;
        if get_value("formatVersion") != FORMAT_VERSION {
            errors.push(format!(
                "data.formatVersion is {}, expected {FORMAT_VERSION}",
                text::quote_text(get_value("formatVersion"))
            ));
            return Some(history);
        }
        if history.host.is_none() {
            errors.push(format!("data.host {} does not match the record's name", text::quote_text(get_value("host"))));
        }
        let describe_error = |key: &str, error: serde_json::Error| {
            format!("invalid field data.{key}: {}", text::escape_text(&text::truncate_text(&error.to_string(), 200)))
        };
        let claim = serde_json::from_str::<Claim>(get_value("claim"));
        let last_sequence =
            claim.map(|claim| claim.sequence).map_err(|error| errors.push(describe_error("claim", error))).ok();
        for index in 0..MAX_HISTORY_ENTRIES {
            let key = format_history_key(index);
            match data.get(&key).map(|value| serde_json::from_str(value)) {
                Some(Ok(entry)) => history.entries.push(escape_entry(entry)),
                Some(Err(error)) => errors.push(describe_error(&key, error)),
                None if last_sequence >= Some(index) => errors.push(format!("missing field data.{key}")),
                None => {}
            }
        }
        history.entries.sort_by_key(|entry| entry.sequence);
        history.overwritten_count = last_sequence.unwrap_or_default().saturating_sub(MAX_HISTORY_ENTRIES - 1);
        Some(history)
    }

    /// Whether `selector` is the host's ID or name, or a Node name that it claimed, with or without its domain.
    pub fn matches_selector(&self, selector: &str) -> bool {
        let matches_node = |name: Name| {
            self.entries.iter().any(|entry| entry.node == name || entry.node.get_first_label() == Some(name.as_str()))
        };
        self.record == format_record_name(selector)
            || self.host.as_deref().and_then(|host| host.rsplit('/').next()) == Some(selector)
            || Name::parse_dns_name(selector).is_some_and(matches_node)
    }

    pub fn get_latest_time(&self) -> Option<Timestamp> {
        self.entries.iter().map(|entry| entry.time).max()
    }

    pub fn retain_since(&mut self, start: Timestamp) {
        if self.entries.first().is_some_and(|oldest| oldest.time < start) {
            self.overwritten_count = 0;
        }
        self.entries.retain(|entry| entry.time >= start);
    }
}

impl Report for HostHistory {
    fn write(&self, writer: &mut TextWriter) {
        writer.write_heading(self.host.as_ref().unwrap_or(&self.record));
        for error in &self.errors {
            writer.write_paragraph("  invalid record: ", WARNING_STYLE, &format!("ConfigMap {}: {error}", self.record));
        }
        if self.overwritten_count > 0 {
            writer.write_paragraph("  ", PLAIN, &format!("Older entries overwritten: {}.", self.overwritten_count));
        }
        for entry in &self.entries {
            writer.write_paragraph("  ", PLAIN, &format!("{}  {}  {}", entry.time, entry.node, entry.csr));
            writer.write_paragraph("    requestor  ", PLAIN, &entry.requestor);
            writer.write_paragraph("    key        ", PLAIN, &entry.public_key);
            writer.write_paragraph("    evidence   ", PLAIN, &entry.evidence);
            if let Some(recovery) = &entry.recovery {
                let author = recovery.user.as_deref().unwrap_or("a user that only the API server's audit log names");
                writer.write_paragraph("    recovery   ", WARNING_STYLE, &format!("{}, by {author}", recovery.source));
            }
        }
    }
}

/// The results of `render_host` and then of `render_end`, concatenated, are one document.
pub struct HistoryRenderer {
    format: Format,
    width: Option<usize>,
    host_count: usize,
    entry_count: usize,
    pub invalid_count: usize,
}

impl HistoryRenderer {
    pub fn new(format: Format, width: Option<usize>) -> Self {
        Self { format, width, host_count: 0, entry_count: 0, invalid_count: 0 }
    }

    /// Empty for a valid record with no entries.
    pub fn render_host(&mut self, history: &HostHistory) -> Result<String, String> {
        if history.entries.is_empty() && history.errors.is_empty() {
            return Ok(String::new());
        }
        let (body, is_first) = (history.render(self.format, self.width)?, self.host_count == 0);
        self.host_count += 1;
        self.entry_count += history.entries.len();
        self.invalid_count += usize::from(!history.errors.is_empty());
        let indented = body.trim_end_matches('\n').replace('\n', "\n    ");
        Ok(match self.format {
            Format::Table | Format::Markdown | Format::Wide => body + "\n",
            Format::Json => format!("{}\n    {indented}", if is_first { "{\n  \"hosts\": [" } else { "," }),
            Format::Yaml => format!("{}  - {indented}\n", if is_first { "hosts:\n" } else { "" }),
        })
    }

    pub fn render_end(&self) -> String {
        match (self.format, self.host_count) {
            (Format::Table | Format::Markdown | Format::Wide, _) => {
                let mut writer = TextWriter::new(self.width);
                let (admissions, hosts) =
                    (text::format_count(self.entry_count, "admission"), text::format_count(self.host_count, "host"));
                writer.write_line(&format!("{admissions} of {hosts}. {SCOPE_NOTE}"));
                writer.finish()
            }
            (Format::Json, 0) => "{\n  \"hosts\": []\n}\n".into(),
            (Format::Json, _) => "\n  ]\n}\n".into(),
            (Format::Yaml, 0) => "hosts: []\n".into(),
            (Format::Yaml, _) => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOST_ID: &str = "lab/metal-0";
    const EVIDENCE: &str = "first\n\n  second: \u{1b}[2J \u{202e}\u{85} \"é\"\n";

    /// Entry N was written N seconds after the epoch.
    fn build_data(entry_count: u8) -> BTreeMap<String, String> {
        let mut data = BTreeMap::from([("formatVersion".into(), "1".into()), ("host".into(), HOST_ID.into())]);
        for sequence in 0..entry_count {
            let time = Timestamp::from_second(sequence.into()).unwrap();
            let entry = json!({
                "sequence": sequence, "time": time, "node": "worker-0.lab.example", "csr": "csr-\u{1b}a", "csrUid": "1",
                "csrCreated": time, "requestor": "r\r", "publicKey": "sha256:00", "evidence": EVIDENCE,
                "recovery": {"source": "--recover", "user": "admin\u{7}"},
            });
            data.insert(format_history_key(sequence.into()), entry.to_string());
            data.insert("claim".into(), entry.to_string());
        }
        data
    }

    fn parse_data(data: &BTreeMap<String, String>) -> HostHistory {
        HostHistory::parse(&format_record_name(HOST_ID), data).unwrap()
    }

    fn render_document(format: Format, host_count: usize) -> String {
        let mut renderer = HistoryRenderer::new(format, None);
        let hosts: String =
            (0..host_count).map(|_| renderer.render_host(&parse_data(&build_data(2))).unwrap()).collect();
        hosts + &renderer.render_end()
    }

    #[test]
    fn json_and_yaml_are_one_document_with_escaped_text() {
        for host_count in 0..3 {
            let [json, yaml] = [Format::Json, Format::Yaml].map(|format| render_document(format, host_count));
            let document: Value = serde_json::from_str(&json).unwrap();
            assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), document, "{yaml}");
            let hosts = document["hosts"].as_array().unwrap();
            assert_eq!(hosts.len(), host_count);
            assert!(hosts.iter().all(|host| host["entries"][1]["evidence"] == text::escape_text(EVIDENCE)));
        }
    }

    #[test]
    fn the_table_escapes_stored_text() {
        let table = render_document(Format::Table, 1)
            .replace("\u{1b}[1m", "")
            .replace("\u{1b}[33m", "")
            .replace("\u{1b}[0m", "");
        assert!(!table.contains(['\u{1b}', '\r', '\u{7}', '\u{202e}', '\u{85}']), "{table:?}");
        assert!(table.contains(r"--recover, by admin\u{7}") && table.contains("2 admissions of 1 host."), "{table}");
    }

    #[test]
    fn overwritten_entries_are_counted_only_if_they_could_be_in_the_period() {
        for (start, expected) in [(0, (4, 16, 4)), (4, (4, 16, 4)), (18, (18, 2, 0))] {
            let mut history = parse_data(&build_data(20));
            history.retain_since(Timestamp::from_second(start).unwrap());
            assert_eq!((history.entries[0].sequence, history.entries.len(), history.overwritten_count), expected);
        }
    }

    #[test]
    fn an_invalid_field_is_reported_and_the_valid_entries_are_kept() {
        for (key, value, entry_count, expected) in [
            ("approval-1", Some("{"), 2, "invalid field data.approval-1"),
            ("approval-1", None, 2, "missing field data.approval-1"),
            ("claim", None, 3, "invalid field data.claim"),
            ("host", Some("lab/metal-1"), 3, "does not match"),
            ("formatVersion", Some("2"), 0, "data.formatVersion"),
        ] {
            let mut data = build_data(3);
            data.remove(key);
            data.extend(value.map(|value| (key.into(), value.into())));
            let history = parse_data(&data);
            assert_eq!((history.entries.len(), history.errors.len()), (entry_count, 1), "{key}");
            assert!(history.errors[0].contains(expected), "{:?}", history.errors);
        }
        assert!(HostHistory::parse("kube-root-ca.crt", &BTreeMap::new()).is_none());
    }

    #[test]
    fn a_selector_is_a_host_or_a_node_name() {
        let history = parse_data(&build_data(1));
        for selector in [HOST_ID, "metal-0", "worker-0", "Worker-0.lab.example."] {
            assert!(history.matches_selector(selector), "{selector}");
        }
        for selector in ["other/metal-0", "metal", "worker-0.other.example", ""] {
            assert!(!history.matches_selector(selector), "{selector}");
        }
    }
}
