//! What earlier releases stored in a cluster.

use fixtures::*;
use rules::model::admission_record::{HistoryEntry, format_history_key, format_record_name};
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn a_version_1_admission_record_keeps_its_name_its_claim_and_its_history() {
    let record: Value =
        serde_saphyr::from_str(include_str!("../samples/admission-record-v1.yaml")).unwrap();
    assert_eq!(
        record.get_name(),
        format_record_name("openshift-machine-api/metal-0")
    );
    for sequence in [0, 1] {
        let text = record["data"][format_history_key(sequence)]
            .as_str()
            .unwrap();
        assert_eq!(
            json!(serde_json::from_str::<HistoryEntry>(text).unwrap()),
            serde_json::from_str::<Value>(text).unwrap()
        );
    }

    let (claimed, other) = (
        build_client_csr("worker-0"),
        with_creation_time(build_client_csr("metal-0"), after_minutes(12)),
    );
    let objects = [
        HostFixture::new(0).build_host(),
        record,
        claimed.clone(),
        other.clone(),
    ];
    let mut command = build_command(&["approve", "--from", "-", "-o", "json"]);
    let output = CommandOutput::capture(&mut command, build_list(&objects).to_string().as_bytes());
    assert_eq!(output.get_entry(claimed.get_name())["verdict"], "approve");
    assert_eq!(
        output.get_entry(other.get_name())["reasons"][0]["code"],
        "HostAlreadyClaimed"
    );
}

fn run_with_saved_fixes(config_map: &Value, args: &[&str]) -> CommandOutput {
    let name = "worker-0.dhcp.lab.example";
    let host = HostFixture::new(0)
        .in_namespace("metal3")
        .build_agent("lab");
    let objects = [
        host,
        build_serving_csr(name, &[name, "192.0.2.95"]),
        config_map.clone(),
    ];
    let mut command = build_command(&[args, &["--from", "-"]].concat());
    CommandOutput::capture(&mut command, build_list(&objects).to_string().as_bytes())
}

fn read_saved_fixes_sample() -> Value {
    serde_saphyr::from_str(include_str!("../samples/saved-fixes-v1.yaml")).unwrap()
}

#[test]
fn version_1_saved_fixes_replace_the_defaults() {
    let sample = read_saved_fixes_sample();
    let expected = json!({
        "source": {"origin": {"type": "savedFixes"}, "notes": []},
        "inventoryNamespaces": ["metal3"],
        "clusterNames": ["lab"],
        "policy": {
            "domains": ["dhcp.lab.example"],
            "addressRanges": ["192.0.2.90-192.0.2.99"],
            "hosts": [{
                "name": "edge-0", "names": ["edge-alias"], "addresses": ["192.0.2.80"],
                "joinUntil": "2026-06-01T13:20:00Z",
            }],
            "trustRegisteredNodes": true,
        },
    });
    assert_eq!(
        run_with_saved_fixes(&sample, &["policy", "show", "-o", "json"]).parse_json(),
        expected
    );
    let policy = run_with_saved_fixes(&sample, &["policy", "show"]).stdout;
    for line in [
        "# EXTRA_ARGS=--inventory-namespace metal3 --cluster-name lab\n",
        "# Saved as fix-1, confirmed by admin at 2026-06-01T12:20:05Z.\n",
    ] {
        assert!(policy.contains(line), "{policy}");
    }

    let output = run_with_saved_fixes(&sample, &["approve", "-o", "json"]);
    assert!(
        output.code == 0 && output.stderr.contains("using the saved fixes"),
        "{output:?}"
    );
    assert!(
        output
            .stdout
            .contains("(saved fix addressRanges 192.0.2.90-192.0.2.99)"),
        "{output:?}"
    );
    let output = run_with_saved_fixes(&sample, &["diagnose", "--policy", "policy/default.yaml"]);
    assert!(
        output.code == 1 && output.stdout.contains("are not in effect"),
        "{output:?}"
    );
}

#[test]
fn saved_fixes_that_are_invalid_or_from_a_later_release_add_nothing() {
    let confirmation = r#""confirmedAt":"2026-06-01T12:20:05Z","confirmedBy":"admin""#;
    for (key, value, cause) in [
        ("formatVersion", "2".into(), "upgrade this program"),
        (
            "fix-1",
            format!(r#"{{"type":"recoverUntil",{confirmation}}}"#),
            "data.fix-1: unknown variant",
        ),
        (
            "fix-2",
            format!(r#"{{"type":"addressRange","range":"all",{confirmation}}}"#),
            "invalid network",
        ),
        ("policy", "{}".into(), "unknown key data.policy"),
    ] {
        let config_map = read_saved_fixes_sample().with_field(&format!("data.{key}"), value);
        let output = run_with_saved_fixes(&config_map, &["approve"]);
        assert!(
            output.code == 1 && output.stderr.contains(cause),
            "{output:?}"
        );
    }
}
