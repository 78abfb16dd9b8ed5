//! The chart's validation of `policy`, as a map and as text.

use std::{fs, path::Path, process::Command};

use tempfile::NamedTempFile;

use super::{assert_render_error, render_chart};
use crate::harness::*;

fn read_project_file(path: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

/// A policy in a temporary file, and the same policy in a values file.
struct PolicyFiles {
    text: NamedTempFile,
    values: NamedTempFile,
}

impl PolicyFiles {
    fn new(policy: &str) -> Self {
        let [text, values] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        fs::write(&text, policy).unwrap();
        fs::write(
            &values,
            format!("policy:\n  {}", policy.replace('\n', "\n  ")),
        )
        .unwrap();
        Self { text, values }
    }

    fn get_text_option(&self) -> String {
        format!("--set-file=policy={}", self.text.path().display())
    }

    fn get_map_option(&self) -> String {
        format!("--values={}", self.values.path().display())
    }

    fn passes_policy_check(&self) -> bool {
        run_cli(&["policy", "check", self.text.path().to_str().unwrap()]).code == 0
    }
}

#[test]
fn the_charts_copy_of_the_policy_schema_is_current() {
    let is_current =
        read_project_file("chart/policy.schema.json") == read_project_file("policy/schema.json");
    assert!(is_current, "run scripts/chart-schema");
}

#[test]
#[ignore = "needs jq"]
fn the_values_schema_is_current() {
    let directory = tempfile::tempdir().unwrap();
    capture_stdout(Command::new(format!("{ROOT}/scripts/chart-schema")).arg(directory.path()));
    let expected = fs::read_to_string(directory.path().join("values.schema.json")).unwrap();
    assert!(
        read_project_file("chart/values.schema.json") == expected,
        "run scripts/chart-schema"
    );
}

#[test]
#[ignore = "needs helm"]
fn an_invalid_policy_is_refused_as_a_map_and_as_text() {
    assert_render_error(&["--set", "policy.domians=x"], "domians");
    assert_render_error(&["--set", "policy.addressRanges={bogus}"], "addressRanges");
    for (policy, expected_text) in [
        ("domians: [lab.example]", "domians"),
        ("domains: lab.example", "domains"),
        ("addressRanges: [192.0.2.0/24, bogus]", "bogus"),
        ("approveClient: \"false\"", "approveClient"),
        ("hosts: [{name: a, mac: []}]", "mac"),
        ("hosts: [{names: [a]}]", "name"),
        ("hosts: [{name: a, joinUntil: tomorrow}]", "joinUntil"),
        ("limits: {network: []}", "network"),
        ("renewal: {caFile: a, caConfigMap: a/b}", "renewal"),
    ] {
        let files = PolicyFiles::new(policy);
        assert!(!files.passes_policy_check(), "{policy}");
        assert_render_error(&[&files.get_map_option()], expected_text);
        assert_render_error(&[&files.get_text_option()], expected_text);
    }
    for text in [
        "policy.yaml",
        "domains: [lab.example",
        "",
        "\n",
        "# {}",
        "---\n",
        "null",
    ] {
        assert_render_error(
            &[&PolicyFiles::new(text).get_text_option()],
            "not a YAML mapping",
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn a_valid_policy_is_accepted_as_a_map_and_as_text() {
    let paths = fs::read_dir(format!("{ROOT}/policy"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let examples = paths
        .filter(|path| path.extension().unwrap() == "yaml")
        .map(fs::read_to_string)
        .map(Result::unwrap);
    let variants = [
        "{}",
        "# comment\n{}",
        "domains:\nlimits:\nrenewal:",
        "hosts: [{name: 1234567, macs: }]",
    ];
    for policy in examples.chain(variants.map(String::from)) {
        let files = PolicyFiles::new(&policy);
        assert!(files.passes_policy_check(), "{policy}");
        render_chart(&[&files.get_map_option()]);
        render_chart(&[&files.get_text_option()]);
    }
}

#[test]
#[ignore = "needs helm"]
fn policy_text_may_have_a_byte_order_mark_crlf_and_unquoted_ipv6() {
    let policy = "---\nlimits: {networks: [::1,::2, ::/0]}\ndnsServers: ['[::1]:53']\nrenewal: \
                  {caConfigMap: pki/kubelet-ca}\n";
    let files = PolicyFiles::new(&format!("\u{feff}{}", policy.replace('\n', "\r\n")));
    assert!(files.passes_policy_check());
    let manifests = render_chart(&[&files.get_text_option()]);
    assert_eq!(manifests["policy.yaml"][0]["data"]["policy.yaml"], policy);
    assert_eq!(
        manifests["kubelet-ca.yaml"][0]["metadata"]["namespace"],
        "pki"
    );
}
