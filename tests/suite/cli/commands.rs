//! What the commands print, and how they end.

use std::process::Stdio;

use fixtures::*;
use serde_json::{Value, json};

use crate::harness::{find_free_port, *};

const EXAMPLES: [&str; 2] = [
    "--from=examples/stalled-lab.yaml",
    "--from=examples/more-trouble.yaml",
];

pub(super) fn run_on_objects(objects: &[Value], args: &[&str]) -> CommandOutput {
    CommandOutput::capture(
        &mut build_command(&[args, &["--from", "-"]].concat()),
        build_list(&[&build_openshift_config(), objects].concat())
            .to_string()
            .as_bytes(),
    )
}

#[test]
fn reports_fit_the_terminal() {
    for (name, args) in [
        ("approve", &["approve", "--dry-run"][..]),
        ("hosts", &["hosts"]),
        ("explain_held", &["explain", "csr-h2v9p"]),
        (
            "explain_unmatched",
            &[
                "explain",
                "certificatesigningrequest.certificates.k8s.io/csr-x5m4j",
            ],
        ),
    ] {
        for columns in [80, 160] {
            let output = CommandOutput::capture(
                build_command(args)
                    .args(EXAMPLES)
                    .env("COLUMNS", columns.to_string()),
                b"",
            );
            let is_unbreakable = |line: &str| {
                ["oc annotate", "metal-csr-approver explain", BOOTSTRAPPER]
                    .iter()
                    .any(|text| line.contains(text))
            };
            assert!(
                output
                    .stdout
                    .lines()
                    .all(|line| line.len() <= columns || is_unbreakable(line)),
                "{}",
                output.stdout
            );
            insta::assert_snapshot!(format!("{name}_{columns}"), output.stdout);
        }
    }
}

#[test]
fn json_and_yaml_say_the_same() {
    for (name, args) in [
        ("approve", &["approve"][..]),
        ("hosts", &["hosts"]),
        ("explain", &["explain", "csr-h2v9p"]),
    ] {
        let [json, yaml] =
            ["json", "yaml"].map(|format| run_cli(&[args, &EXAMPLES, &["-o", format]].concat()));
        assert_eq!(
            json.parse_json(),
            serde_saphyr::from_str::<Value>(&yaml.stdout).unwrap()
        );
        insta::assert_snapshot!(format!("{name}_yaml"), yaml.stdout);
    }
}

#[test]
fn the_exit_code_says_whether_anything_is_held() {
    assert_eq!(
        run_cli(&["approve", "--from", "examples/stalled-lab.yaml"]).code,
        0
    );
    assert_eq!(run_cli(&["approve", "--from", "examples"]).code, 1);
    assert_eq!(
        run_cli(&["approve", "--from", "examples", "csr-4rv5x"]).code,
        0
    );
    run_cli(&["approve", "--from", "examples", "csr-none"]).assert_error(&["csr-none"]);
    run_cli(&[
        "approve",
        "--from",
        "examples",
        "--recover",
        "--host",
        "none",
    ])
    .assert_error(&["matches no host"]);
    run_cli(&["explain", "--from", "examples/stalled-lab.yaml", "worker-0"])
        .assert_error(&["similar name", "openshift-worker-0-1"]);
    run_cli(&["approve", "--from", "examples", "--wait"]).assert_error(&["--wait"]);
    run_cli(&["approve"]).assert_error(&["no cluster", "--from"]);
}

#[test]
fn flags_do_what_the_policy_does() {
    let host = HostFixture::new(0).without_v6();
    let objects = [
        host.build_ipi_objects(),
        vec![build_serving_csr("worker-0.dhcp.example", &[&host.v6])],
    ]
    .concat();
    assert_eq!(
        run_on_objects(&objects, &["approve", "--domain", "dhcp.example"]).code,
        1
    );
    assert_eq!(
        run_on_objects(
            &objects,
            &[
                "approve",
                "--domain",
                "dhcp.example",
                "--address-range",
                "2001:db8:1::/64"
            ]
        )
        .code,
        0
    );
}

#[test]
fn explain_says_who_settled_a_request() {
    let csr = with_condition(build_client_csr("unlisted"), "Approved")
        .with_field("status.conditions.0.reason", "NodeCSRApprove");
    let output = run_on_objects(std::slice::from_ref(&csr), &["explain", csr.get_name()]);
    assert!(
        output
            .stdout
            .contains("Approved by OpenShift's cluster-machine-approver"),
        "{output:?}"
    );
    assert!(
        output.stdout.contains("Verdict if it were pending: hold"),
        "{output:?}"
    );
}

#[test]
fn hosts_warns_before_any_csr() {
    let [unreconciled, duplicate, failed, spare] = [0, 1, 2, 3].map(HostFixture::new);
    let never_seen = unreconciled
        .build_machine()
        .with_field("status", json!(null));
    let error = "Image provisioning failed: cannot fetch https://user:SECRET@cache.example/rhcos";
    let objects = [
        vec![
            unreconciled.build_consumed_host(&never_seen),
            never_seen,
            build_node("unknown", after_minutes(500), &[]),
        ],
        duplicate.with_hostname("worker-0").build_ipi_objects(),
        vec![
            failed.build_host().with_field("status.errorMessage", error),
            spare
                .build_host()
                .with_field("status.provisioning.state", "available"),
        ],
    ];
    insta::assert_snapshot!(run_on_objects(&objects.concat(), &["hosts"]).stdout);
}

#[test]
fn the_names_column_starts_with_the_name_that_the_node_matches() {
    let host = HostFixture::new(0).with_hostname("metal-0");
    let mut objects = host.build_cluster_api_objects("v1beta2", "lab");
    objects.push(build_node("metal-0", after_minutes(12), &[]));
    let output = run_on_objects(&objects, &["hosts"]);
    assert!(
        output
            .stdout
            .contains("  metal-0,capi-metal-0,m3-metal-0  "),
        "{output:?}"
    );
}

#[test]
fn requestor_text_is_escaped() {
    let malicious = "-a\x1b[2J\u{9b}31m\u{202e}\n'$(touch pwned)";
    let csrs = [
        build_client_csr("unlisted").with_field("metadata.name", malicious),
        build_client_csr("worker-0")
            .with_field("spec.username", malicious)
            .with_field("spec.groups", [malicious]),
        build_client_csr(malicious),
        build_serving_csr("worker-0", &["a\x1b[2J\n$(id)"]).with_field("spec.usages", [malicious]),
    ];
    let objects = [HostFixture::new(0).build_ipi_objects(), csrs.to_vec()].concat();
    let dump = build_list(&objects).to_string();
    for format in ["table", "json", "yaml"] {
        let explains = csrs.iter().map(|csr| vec!["explain", "--", csr.get_name()]);
        for args in explains.chain([vec!["approve"], vec!["hosts"], vec!["diagnose"]]) {
            let output = CommandOutput::capture(
                build_command(&[args[0], "--from", "-", "-o", format]).args(&args[1..]),
                dump.as_bytes(),
            );
            assert!(
                output.stdout.contains("worker-0") || output.stdout.contains("pwned"),
                "{output:?}"
            );
            assert!(
                output.code < 2
                    && output
                        .stdout
                        .chars()
                        .all(|c| c == '\n' || (' '..='~').contains(&c)),
                "{output:?}"
            );
        }
    }
    let quoted = build_client_csr("unlisted").with_field("metadata.name", "-a '$(id)");
    let objects = [HostFixture::new(0).build_host(), quoted.clone()];
    let entry = run_on_objects(&objects, &["approve", "-o", "json"]).get_entry(quoted.get_name());
    let words = shlex::split(entry["reasons"][0]["command"].as_str().unwrap()).unwrap();
    assert_eq!(
        words,
        [
            "metal-csr-approver",
            "explain",
            "--from",
            "-",
            "--",
            quoted.get_name()
        ]
    );
}

#[test]
fn colour_output_follows_the_terminal_and_environment() {
    let coloured = |env: &[(&str, &str)]| {
        CommandOutput::capture(
            build_command(&["approve", "--from", "examples"]).envs(env.iter().copied()),
            b"",
        )
        .stdout
        .contains('\x1b')
    };
    assert!(!coloured(&[("TERM", "xterm")]));
    assert!(coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_closed_pipe_changes_nothing() {
    for (args, code) in [
        (&["approve", "--from", "examples"][..], 1),
        (&["completions", "bash"], 0),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = build_command(args)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(code), vec![]));
    }
}

#[test]
fn a_kubeconfig_that_does_not_work_is_named_and_never_quoted() {
    let hosts = |kubeconfig: &str| {
        CommandOutput::capture(
            &mut build_command(&["hosts", "--kubeconfig", "/dev/stdin"]),
            kubeconfig.as_bytes(),
        )
    };
    let broken = hosts("users:\n- name: a\n  user:\n    token: SECRET\n   oops: [\n");
    broken.assert_error(&["/dev/stdin", "line 5"]);
    assert!(!broken.stderr.contains("SECRET"), "{broken:?}");

    let server = format!("http://127.0.0.1:{}", find_free_port());
    let unreachable = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server}}],
    });
    hosts(&unreachable.to_string()).assert_error(&["cannot reach the API server", &server]);
}

#[test]
fn json_and_yaml_keep_a_csrs_exact_name() {
    for (name, is_printable) in [
        ("café", true),
        ("a\u{202e}b", false),
        ("é\u{9b}\u{e0001}\x7f", false),
        ("a\nb: \\u00e9", false),
    ] {
        let csr = build_client_csr("worker-0").with_field("metadata.name", name);
        for format in ["json", "yaml"] {
            let stdout =
                run_on_objects(std::slice::from_ref(&csr), &["approve", "-o", format]).stdout;
            assert_eq!(
                serde_saphyr::from_str::<Value>(&stdout).unwrap()["requests"][0]["name"],
                name,
                "{stdout}"
            );
            assert_eq!(stdout.contains(name), is_printable, "{stdout}");
        }
    }
}
