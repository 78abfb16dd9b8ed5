//! Policy files.

use std::fs;

use rules::policy::Policy;

use crate::harness::{ROOT, *};

fn check_policy(bytes: impl AsRef<[u8]>) -> CommandOutput {
    CommandOutput::capture(
        &mut build_command(&["policy", "check", "/dev/stdin"]),
        bytes.as_ref(),
    )
}

fn parse_to_debug_text(yaml: &str) -> String {
    format!("{:?}", Policy::parse(yaml).unwrap())
}

#[test]
fn a_policy_that_is_not_a_mapping_is_an_error() {
    for yaml in [
        "",
        "\n",
        "# nothing\n",
        "---\n",
        "--- # nothing\n...\n",
        "null",
        "~",
    ] {
        assert!(
            Policy::parse(yaml)
                .unwrap_err()
                .to_string()
                .contains("{} for the defaults"),
            "{yaml}"
        );
    }
    for yaml in [
        "[]",
        "- domains: []",
        "''",
        "text",
        "0",
        "true",
        "---\n---\napproveClient: false\n---\n{}",
    ] {
        assert!(Policy::parse(yaml).is_err(), "{yaml}");
    }
}

#[test]
fn an_empty_mapping_and_the_commented_default_mean_the_defaults() {
    for yaml in [
        "{}",
        "domains:\nhosts:\nlimits:\n",
        include_str!("../../../policy/default.yaml"),
    ] {
        assert_eq!(
            parse_to_debug_text(yaml),
            format!("{:?}", Policy::default()),
            "{yaml}"
        );
    }
}

#[test]
fn every_example_is_valid_and_the_schema_is_current() {
    for entry in fs::read_dir(format!("{ROOT}/policy")).unwrap() {
        let path = entry.unwrap().path().display().to_string();
        if path.ends_with("schema.json") {
            assert_eq!(
                run_cli(&["policy", "schema"]).stdout,
                fs::read_to_string(path).unwrap(),
                "regenerate it"
            );
        } else {
            assert_eq!(run_cli(&["policy", "check", &path]).code, 0, "{path}");
        }
    }
}

#[test]
fn a_bad_policy_is_refused_with_its_line_and_cause() {
    for (yaml, cause) in [
        ("domain: [a.example]", "unknown field `domain`"),
        ("domains: ['*.example']", "expected a DNS domain"),
        ("joinWindow: 2", "expected a positive duration"),
        ("joinWindow: -1h", "expected a positive duration"),
        ("addressRanges: [192.0.2.0/33]", "invalid network"),
        ("addressRanges: [192.0.2.9-192.0.2.1]", "ascending range"),
        (
            "addressRanges: ['192.0.2.1-2001:db8::1']",
            "invalid network",
        ),
        ("recoverUntil: 2027-01-31", "expected a time with its zone"),
        ("dnsServers: [dns.example]", "expected an IP address"),
        (
            "limits: {namePattern: 'a)|(b'}",
            "expected a regular expression",
        ),
        (
            "hosts: [{name: a, addresses: [192.0.2.0/24]}]",
            "expected one IP address",
        ),
        (
            "hosts: [{name: a, macs: [52:54:00]}]",
            "invalid MAC address",
        ),
        ("hosts: [{name: localhost}]", "placeholder"),
        ("hosts: [{name: a}, {name: A.}]", "listed a second time"),
        ("hosts: [{name: a, joinUntil: }]", "null"),
        ("bootstrapIdentities: [{username: a, group: }]", "null"),
        ("limits: {namePattern: }", "null"),
        ("limits: {networks: }", "limits.networks is null"),
        ("limits: {maxLifetime: }", "null"),
        ("hosts: [{names: [a]}]", "missing field `name`"),
        ("approveClient: false", "duplicate"),
    ] {
        check_policy(format!("# A comment\napproveClient: true\n{yaml}\n")).assert_error(&[
            "/dev/stdin",
            "line 3",
            cause,
        ]);
    }
    run_cli(&["run", "--policy", "/nonexistent"]).assert_error(&["policy /nonexistent"]);
    check_policy(vec![b'#'; 17 << 20]).assert_error(&["limit of 16 MiB"]);
}

#[test]
fn a_policy_reads_the_same_however_it_was_typed_or_saved() {
    let clean = "hosts: [{name: a, addresses: ['2001:db8::1'], macs: ['52:54:00:12:34:56'], \
                 joinUntil: '2027-01-31T18:00:00Z'}]";
    let typed = "hosts:\r\n- name: A.\r\n  addresses:\r\n  - 2001:DB8:0::1/64\r\n  macs: \
                 [52-54-00-12-34-56]\r\n  joinUntil: 2027-01-31 19:00:00+01:00\r\n";
    assert_eq!(parse_to_debug_text(typed), parse_to_debug_text(clean));
    let utf_16: Vec<u8> = format!("\u{feff}{typed}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(
        check_policy(utf_16).stdout,
        "/dev/stdin is valid: 1 listed host.\n"
    );
}

#[test]
fn check_warns_about_a_range_wider_than_a_site() {
    for range in [
        "::/0",
        "0.0.0.0/0",
        "10.0.0.0/8",
        "2001:db8::/32",
        "10.0.0.0-10.1.0.0",
    ] {
        let output = check_policy(format!("addressRanges: ['{range}']"));
        assert!(
            output.code == 0
                && output
                    .stderr
                    .starts_with(&format!("warning: addressRanges has {range}:")),
            "{output:?}"
        );
    }
    assert_eq!(
        check_policy("addressRanges: [10.0.0.0/16, '2001:db8::/48', 192.0.2.20-192.0.2.60]").stderr,
        ""
    );
}

#[test]
fn check_warns_about_an_address_that_is_both_listed_and_reserved() {
    let output = check_policy(
        "{reservedAddresses: [192.0.2.8/30], hosts: [{name: a, addresses: [192.0.2.9, \
         192.0.2.12]}]}",
    );
    assert!(
        output.code == 0 && output.stderr.lines().count() == 1,
        "{output:?}"
    );
    assert!(
        output
            .stderr
            .contains("host a lists 192.0.2.9, which reservedAddresses reserves"),
        "{output:?}"
    );
}

#[test]
fn an_empty_policy_is_an_error_in_every_command() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let from = "--from=examples/stalled-lab.yaml";
    for text in ["", "# nothing\n---\n"] {
        fs::write(&file, text).unwrap();
        for command in [
            &["approve"][..],
            &["approve", "--wait"],
            &["diagnose", "--draft-policy", from],
            &["explain", "csr", from],
            &["hosts", from],
            &["history", from],
            &["policy", "check"],
            &["policy", "show"],
            &["run"],
        ] {
            let output = run_cli(&[command, &["--policy", file.path().to_str().unwrap()]].concat());
            assert!(
                output.code == 2 && output.stdout.is_empty(),
                "{command:?}: {output:?}"
            );
            assert!(
                output.stderr.contains("is empty"),
                "{command:?}: {output:?}"
            );
        }
    }
}

#[test]
fn show_prints_the_file_with_the_flags_and_is_stable() {
    let show = |policy: &str, flags: &[&str]| {
        let mut command = build_command(
            &[
                &["policy", "show", "--policy", "/dev/stdin", "-n", "a,b"],
                flags,
            ]
            .concat(),
        );
        CommandOutput::capture(&mut command, policy.as_bytes()).stdout
    };
    let policy = show("joinWindow: 3h # slow BMCs", &["--domain", "lab.example"]);
    assert_eq!(
        parse_to_debug_text(&policy),
        parse_to_debug_text("{joinWindow: 3h, domains: [lab.example]}")
    );
    assert!(
        policy
            .contains("# EXTRA_ARGS=--inventory-namespace a --inventory-namespace b\n# slow BMCs"),
        "{policy}"
    );
    assert_eq!(show(&policy, &[]), policy);
}
