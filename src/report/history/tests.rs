use std::collections::BTreeMap;

use jiff::Timestamp;
use rules::model::admission_record::{format_history_key, format_record_name};
use serde_json::{Value, json};

use super::*;

const HOST_ID: &str = "lab/metal-0";
const EVIDENCE: &str = "first\n\n  second: \u{1b}[2J \u{202e}\u{85} \"é\"\n";

/// Entry N was written N seconds after the epoch.
fn build_entry(sequence: u8) -> String {
    let time = Timestamp::from_second(sequence.into()).unwrap();
    let entry = json!({
        "sequence": sequence, "time": time, "node": "worker-0.lab.example", "csr": "csr-\u{1b}a",
        "csrUid": "1", "csrCreated": time, "requestor": "r\r", "publicKey": "sha256:00",
        "evidence": EVIDENCE, "recovery": {"source": "--recover", "user": "admin\u{7}"},
    });
    entry.to_string()
}

fn build_data(entry_count: u8) -> BTreeMap<String, String> {
    let mut data = BTreeMap::from([
        ("formatVersion".into(), "1".into()),
        ("host".into(), HOST_ID.into()),
    ]);
    for sequence in 0..entry_count {
        data.insert(format_history_key(sequence.into()), build_entry(sequence));
        data.insert("claim".into(), build_entry(sequence));
    }
    data
}

fn add_revocation(mut data: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let revocation =
        json!({"requestor": "r\u{202e}", "time": "1970-01-01T00:01:00Z", "user": "root\u{85}"});
    data.insert("revocation".into(), revocation.to_string());
    data
}

fn parse_data(data: &BTreeMap<String, String>) -> HostHistory {
    HostHistory::parse(&format_record_name(HOST_ID), data).unwrap()
}

fn render_document(format: Format, host_count: usize) -> String {
    let (mut renderer, history) = (
        HistoryRenderer::new(format, None),
        parse_data(&add_revocation(build_data(2))),
    );
    let hosts: String = (0..host_count)
        .map(|_| renderer.render_host(history.clone()).unwrap())
        .collect();
    hosts + &renderer.render_end()
}

#[test]
fn json_and_yaml_are_one_document_with_escaped_text() {
    for host_count in 0..3 {
        let [json, yaml] =
            [Format::Json, Format::Yaml].map(|format| render_document(format, host_count));
        let document: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(
            serde_saphyr::from_str::<Value>(&yaml).unwrap(),
            document,
            "{yaml}"
        );
        let hosts = document["hosts"].as_array().unwrap();
        assert_eq!(hosts.len(), host_count);
        for host in hosts {
            assert_eq!(host["entries"][1]["evidence"], text::escape_text(EVIDENCE));
            assert_eq!(host["revocation"]["user"], r"root\u{85}");
        }
    }
}

#[test]
fn the_text_formats_escape_stored_text() {
    for format in [Format::Table, Format::Wide] {
        let colours = ["\u{1b}[1m", "\u{1b}[33m", "\u{1b}[0m"];
        let output = colours
            .iter()
            .fold(render_document(format, 1), |output, code| {
                output.replace(code, "")
            });
        assert!(
            !output.contains(['\u{1b}', '\r', '\u{7}', '\u{202e}', '\u{85}']),
            "{output:?}"
        );
        for expected in [
            r"admin\u{7}",
            r"root\u{85}",
            "2 admissions and 1 revocation of 1 host.",
        ] {
            assert!(output.contains(expected), "{output}");
        }
    }
}

#[test]
fn an_admissions_copy_is_shown_once_and_outlives_the_ring() {
    let mut data = build_data(30);
    data.extend([
        ("admission-0".into(), build_entry(3)),
        ("admission-1".into(), build_entry(29)),
    ]);
    let history = parse_data(&data);
    let sequences: Vec<u64> = history.entries.iter().map(|entry| entry.sequence).collect();
    assert_eq!(sequences, [3].into_iter().chain(14..30).collect::<Vec<_>>());
    assert_eq!((history.overwritten_count, history.errors.len()), (13, 0));
}

#[test]
fn overwritten_entries_are_counted_only_if_they_could_be_in_the_period() {
    let mut data = build_data(30);
    data.insert("admission-0".into(), build_entry(3));
    for (start, end, expected) in [
        (0, 99, (17, 13)),
        (4, 99, (16, 10)),
        (15, 99, (15, 0)),
        (0, 2, (0, 3)),
    ] {
        let mut history = parse_data(&data);
        history.retain_period(
            &(Timestamp::from_second(start).unwrap()..=Timestamp::from_second(end).unwrap()),
        );
        assert_eq!(
            (history.entries.len(), history.overwritten_count),
            expected,
            "{start}..={end}"
        );
    }
}

#[test]
fn a_record_with_only_a_revocation_is_valid() {
    let mut history = parse_data(&add_revocation(build_data(0)));
    assert!(
        history.errors.is_empty() && !history.is_empty(),
        "{:?}",
        history.errors
    );
    history.retain_period(&(Timestamp::MIN..=Timestamp::UNIX_EPOCH));
    assert!(history.is_empty());
}

#[test]
fn an_invalid_field_is_reported_and_the_valid_entries_are_kept() {
    for (key, value, entry_count, expected) in [
        ("approval-1", Some("{"), 2, "invalid field data.approval-1"),
        ("approval-1", None, 2, "missing field data.approval-1"),
        (
            "admission-7",
            Some("{"),
            3,
            "invalid field data.admission-7",
        ),
        ("revocation", Some("{}"), 3, "invalid field data.revocation"),
        ("claim", None, 3, "missing field data.claim"),
        ("claim", Some(""), 3, "invalid field data.claim"),
        ("host", Some("lab/metal-1"), 3, "does not match"),
        ("formatVersion", Some("2"), 0, "data.formatVersion"),
    ] {
        let mut data = build_data(3);
        data.remove(key);
        data.extend(value.map(|value| (key.into(), value.into())));
        let history = parse_data(&data);
        assert_eq!(
            (history.entries.len(), history.errors.len()),
            (entry_count, 1),
            "{key}"
        );
        assert!(history.errors[0].contains(expected), "{:?}", history.errors);
    }
    assert!(HostHistory::parse("kube-root-ca.crt", &BTreeMap::new()).is_none());
}
