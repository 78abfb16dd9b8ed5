//! `history`, from a dump.

use std::fs;

use fixtures::*;
use serde_json::{Value, json};

use super::commands::run_on_objects;
use crate::harness::*;

const RECORD_YAML: &str = include_str!("../samples/admission-record-v1.yaml");
const BOTH_CSRS: [&str; 2] = ["csr-4rv5x", "csr-9kq2m"];

fn build_record() -> Value {
    serde_saphyr::from_str(RECORD_YAML).unwrap()
}

#[track_caller]
fn list_admitted_csrs(output: &CommandOutput) -> Vec<String> {
    let report = output.parse_json();
    let entries = report["hosts"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|host| host["entries"].as_array().unwrap());
    entries
        .map(|entry| entry["csr"].as_str().unwrap().into())
        .collect()
}

#[test]
fn records_are_read_from_each_saved_form() {
    let directory = tempfile::tempdir().unwrap();
    let mut untyped = build_record();
    untyped
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "kind" && key != "apiVersion");
    let copy_in_other_namespace = build_record().with_field("metadata.namespace", "other");
    let older = build_record()
        .with_field("metadata.resourceVersion", "99")
        .with_field("data.approval-1", "{}");
    let path = directory
        .path()
        .join("namespaces/kube-metal-csr-approver/core/configmaps.yaml");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    for text in [
        RECORD_YAML.to_owned(),
        RECORD_YAML
            .replace("\"1\"", "1")
            .replace("\"412\"", "412")
            .replace("\"true\"", "true"),
        json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [untyped]}).to_string(),
        build_list(&[build_record(), older, copy_in_other_namespace]).to_string(),
    ] {
        fs::write(&path, &text).unwrap();
        let output = run_cli(&[
            "history",
            "-o",
            "json",
            "--from",
            directory.path().to_str().unwrap(),
        ]);
        assert!(
            list_admitted_csrs(&output) == BOTH_CSRS && output.stderr.is_empty(),
            "{text}: {output:?}"
        );
    }
}

#[test]
fn selectors_use_the_dumps_inventory_and_periods_its_latest_time() {
    let host = HostFixture::new(0);
    let objects = [host.build_ipi_objects(), vec![build_record()]].concat();
    let run_history =
        |args: &[&str]| run_on_objects(&objects, &[&["history", "-o", "json"], args].concat());
    assert_eq!(
        list_admitted_csrs(&run_history(&[host.build_machine().get_name()])),
        BOTH_CSRS
    );
    assert_eq!(
        list_admitted_csrs(&run_history(&["--since", "10s"])),
        BOTH_CSRS[1..]
    );
    assert!(
        run_history(&["unknown"])
            .stderr
            .contains("no admission record matches")
    );
}

#[test]
fn a_selector_is_a_host_or_a_node_name() {
    let record =
        serde_saphyr::from_str(&RECORD_YAML.replace(r#""worker-0""#, r#""worker-0.lab.example""#))
            .unwrap();
    let run_history = |selector| {
        run_on_objects(
            std::slice::from_ref(&record),
            &["history", "-o", "json", selector],
        )
    };
    for selector in [
        "openshift-machine-api/metal-0",
        "metal-0",
        "worker-0",
        "node/worker-0",
        "Worker-0.lab.example.",
    ] {
        assert_eq!(
            list_admitted_csrs(&run_history(selector)),
            BOTH_CSRS,
            "{selector}"
        );
    }
    for selector in ["other/metal-0", "metal", "worker-0.other.example", ""] {
        run_history(selector).assert_error(&["no admission record matches"]);
    }
}

#[test]
fn a_period_is_bounded_by_dates_times_or_durations() {
    let run_history = |args: &[&str]| {
        run_on_objects(
            &[build_record()],
            &[&["history", "-o", "json"], args].concat(),
        )
    };
    // The entries are from 12:10:31 and 12:10:52 on 2026-06-01.
    for (args, expected) in [
        (
            &["--since", "2026-06-01", "--until", "2026-06-01"][..],
            &BOTH_CSRS[..],
        ),
        (&["--since", "2026-06-02"], &[]),
        (&["--until", "2026-05-31"], &[]),
        (&["--until", "9999-12-31"], &BOTH_CSRS),
        (&["--since", "2026-06-01T12:10:52Z"], &BOTH_CSRS[1..]),
        (&["--since", "2026-06-01 12:10:40"], &BOTH_CSRS[1..]),
        (&["--until", "2026-06-01T14:10:31+02:00"], &BOTH_CSRS[..1]),
        (&["--until", "10s"], &BOTH_CSRS[..1]),
    ] {
        assert_eq!(list_admitted_csrs(&run_history(args)), expected, "{args:?}");
    }
    run_history(&["--since", "1h", "--until", "2h"]).assert_error(&["--since", "is after --until"]);
    for value in ["yesterday", "2026-13-01", "01/06/2026", "7"] {
        run_history(&["--since", value]).assert_error(&[value, "a date such as"]);
    }
}

#[test]
fn the_table_has_one_line_for_each_event_and_wide_has_the_evidence() {
    let revocation = json!({"requestor": "system:serviceaccount:hosts:metal-0", "time": after_minutes(60), "user": "alice"});
    let record = build_record().with_field("data.revocation", revocation.to_string());
    let copy = record["data"]["approval-1"].clone();
    let dump = record.with_field("data.admission-0", copy).to_string();
    for (format, columns) in [("table", 80), ("table", 160), ("wide", 120)] {
        let mut command = build_command(&["history", "--from", "-", "-o", format]);
        let output =
            CommandOutput::capture(command.env("COLUMNS", columns.to_string()), dump.as_bytes());
        insta::assert_snapshot!(format!("{format}_{columns}"), output.stdout);
    }
    run_cli(&["hosts", "-o", "wide"]).assert_error(&["wide"]);
}

#[test]
fn missing_records_are_a_warning_where_they_could_change_the_output() {
    let has_warning = |objects: &[Value], command| {
        run_on_objects(objects, &[command])
            .stderr
            .contains("kubectl get configmaps -n kube-metal-csr-approver")
    };
    let (pending, approved) = (
        build_client_csr("worker-0"),
        with_condition(build_client_csr("worker-1"), "Approved"),
    );
    let own_approval = approved
        .clone()
        .with_field("status.conditions.0.reason", "MetalCSRApprove");
    assert!(has_warning(&[], "history"));
    assert!(has_warning(
        &[pending.clone(), own_approval.clone()],
        "approve"
    ));
    assert!(!has_warning(
        &[pending.clone(), own_approval.clone(), build_record()],
        "approve"
    ));
    assert!(!has_warning(&[pending, approved], "approve"));
    assert!(!has_warning(&[own_approval], "approve"));
}
