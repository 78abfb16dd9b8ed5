//! The docs say what the code does.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use regex::Regex;
use rules::{decision::Code, policy::Policy};
use strum::IntoEnumIterator;

use crate::harness::{BINARY, ROOT, capture_stdout, run_cli};

fn read_file(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

/// The first group of each match.
fn find_captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found[1].into())
        .collect()
}

fn find_capture_set(pattern: &str, text: &str) -> BTreeSet<String> {
    find_captures(pattern, text).into_iter().collect()
}

#[test]
fn every_reason_code_has_its_heading() {
    let codes: Vec<_> = Code::iter().map(|code| code.to_string()).collect();
    assert_eq!(
        find_captures(r"(?m)^### (\w+)$", &read_file("docs/reasons.md")),
        codes
    );
}

#[test]
fn every_policy_field_is_described_and_every_sample_is_valid() {
    let (page, fields) = (
        read_file("docs/policy.md"),
        find_captures(r#"(?m)^ +"(\w+)": \{$"#, &read_file("policy/schema.json")),
    );
    let is_field = |word: &&String| {
        word.starts_with(char::is_lowercase) && !["items", "properties"].contains(&&***word)
    };
    for field in fields.iter().filter(is_field) {
        assert!(
            page.contains(&format!("`{field}`")) || page.contains(&format!(" {field}: ")),
            "{field}"
        );
    }
    let samples = find_captures(r"(?s)```yaml\n(.*?)```", &page);
    assert_ne!(samples, [] as [std::string::String; 0]);
    samples
        .iter()
        .for_each(|sample| assert!(Policy::parse(sample).is_ok(), "{sample}"));
}

#[test]
fn the_flags_and_alerts_are_those_that_exist() {
    let help = ["approve", "diagnose", "explain", "history", "hosts", "run"]
        .map(|command| run_cli(&[command, "--help"]).stdout)
        .concat();
    let mut flags = find_capture_set(r"(?m)^ +(?:-\w, )?(--[a-z-]+)", &help);
    assert!(flags.remove("--help"));
    assert_eq!(
        find_capture_set(r"`(--[a-z-]+)`", &read_file("docs/commands.md")),
        flags
    );
    assert_eq!(
        find_capture_set(r"`(KubeletCSR\w+)`", &read_file("docs/deploy.md")),
        find_capture_set(r"alert: (\w+)", &read_file("chart/alerts.yaml"))
    );
}

#[test]
fn the_readmes_example_command_prints_a_cause() {
    let readme = read_file("README.md");
    let output = run_cli(
        &find_captures(r"cargo run -- (.*)", &readme)[0]
            .split(' ')
            .collect::<Vec<_>>(),
    );
    assert!(
        output.code == 0 && output.stdout.contains("\n1. "),
        "{output:?}"
    );
}

#[test]
fn the_readmes_picture_is_current() {
    let picture = capture_stdout(Command::new(format!("{ROOT}/scripts/picture")).arg(BINARY));
    assert!(picture.contains("1. "), "{picture}");
    assert!(
        picture == read_file("docs/diagnose.svg"),
        "run scripts/picture target/debug/metal-csr-approver >docs/diagnose.svg"
    );
}

#[test]
fn every_link_target_exists() {
    let pages = fs::read_dir(format!("{ROOT}/docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let top_level_pages = [
        "README.md",
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        "SECURITY.md",
    ]
    .map(|name| Path::new(ROOT).join(name));
    for page in pages.chain(top_level_pages) {
        for link in find_captures(r"\]\(([^)]+)\)", &read_file(&page)) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let slug = |heading: &String| {
                heading
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace([',', '\'', '`'], "")
            };
            let has_anchor = || {
                find_captures(r"(?m)^#+ (.*)$", &read_file(&target))
                    .iter()
                    .any(|heading| slug(heading) == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{}: {link}",
                page.display()
            );
        }
    }
}
