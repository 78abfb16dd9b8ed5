//! The source of the settings, with no cluster.

use std::fs;

use fixtures::*;
use serde_json::json;

use crate::harness::*;

#[test]
fn the_environment_names_the_policy_unless_a_flag_does() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("policy.yaml");
    fs::write(&path, "hosts: [{name: from-environment}]").unwrap();
    let run_with_variable = |args: &[&str]| {
        CommandOutput::capture(
            build_command(args).env("METAL_CSR_APPROVER_POLICY", &path),
            b"",
        )
    };
    let run_hosts = |args: &[&str]| {
        run_with_variable(&[&["hosts", "--from", "examples/stalled-lab.yaml"], args].concat())
    };

    let output = run_hosts(&[]);
    assert!(
        output.stdout.contains("from-environment")
            && output.stderr.contains("from METAL_CSR_APPROVER_POLICY"),
        "{output:?}"
    );
    for args in [
        ["--policy", "policy/default.yaml"],
        ["--controller", "none"],
    ] {
        let output = run_hosts(&args);
        assert!(
            output.code == 0 && !format!("{output:?}").contains("from-environment"),
            "{output:?}"
        );
    }
    fs::write(&path, "unknownKey: 1").unwrap();
    run_hosts(&[]).assert_error(&["unknownKey"]);
    run_with_variable(&["run"]).assert_error(&["no cluster"]);
    run_with_variable(&["run", "--controller", "none"]).assert_error(&["does not apply"]);
}

#[test]
fn suggested_commands_repeat_the_flags_that_select_the_settings() {
    for flags in [
        "--controller none",
        "--inventory-namespace openshift-machine-api",
    ] {
        let line = format!(
            "approve --from examples/stalled-lab.yaml --from examples/more-trouble.yaml {flags}"
        );
        let output = run_cli(&line.split(' ').collect::<Vec<_>>());
        let commands: Vec<_> = output
            .stdout
            .lines()
            .filter(|line| line.trim_start().starts_with("metal-csr-approver "))
            .collect();
        assert!(
            !commands.is_empty() && commands.iter().all(|command| command.contains(flags)),
            "{output:?}"
        );
    }
}

#[test]
fn a_dump_supplies_the_controller_settings_except_those_that_contact_a_server() {
    let directory = tempfile::tempdir().unwrap();
    let write_manifest = |name: &str, target: &str, from: &str, to: &str| {
        let path = directory
            .path()
            .join("namespaces/metal-csr-approver")
            .join(target);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = fs::read_to_string(format!("{ROOT}/manifests/{name}")).unwrap();
        assert!(text.contains(from));
        fs::write(path, text.replace(from, to)).unwrap();
    };
    let run_hosts = |args: &[&str]| {
        run_cli(
            &[
                &[
                    "hosts",
                    "--from",
                    "examples/stalled-lab.yaml",
                    "--from",
                    directory.path().to_str().unwrap(),
                ],
                args,
            ]
            .concat(),
        )
    };
    let policy =
        "{hosts: [{name: from-dump}], dnsServers: [127.0.0.1], renewal: {caFile: /nonexistent}}";
    write_manifest("policy.yaml", "core/configmaps.yaml", "{}", policy);
    let output = run_hosts(&[]);
    assert!(
        output.stdout.contains("from-dump")
            && output
                .stderr
                .contains("dnsServers and renewal are not adopted"),
        "{output:?}"
    );
    let draft = run_cli(&[
        "diagnose",
        "--draft-policy",
        "--from",
        directory.path().to_str().unwrap(),
    ])
    .stdout;
    assert!(
        draft.contains("\n# dnsServers:\n#   - \"127.0.0.1\"\n")
            && draft.contains("\n# renewal:\n"),
        "{draft}"
    );
    assert_eq!(
        serde_saphyr::from_str::<serde_json::Value>(&draft).unwrap(),
        json!({"hosts": [{"name": "from-dump"}]})
    );
    assert!(
        !run_hosts(&["--controller", "none"])
            .stdout
            .contains("from-dump")
    );

    write_manifest(
        "deployment.yaml",
        "apps/deployments.yaml",
        "namespace=openshift-machine-api",
        "namespace=metal",
    );
    let output = run_hosts(&[]);
    assert!(
        output.stdout.contains("from-dump")
            && output
                .stderr
                .contains("\"openshift-machine-api\" is not read"),
        "{output:?}"
    );

    write_manifest("policy.yaml", "core/configmaps.yaml", "{}", "unknownKey: 1");
    let output = run_hosts(&[]);
    assert!(
        output.code == 0
            && output
                .stderr
                .contains("using the default settings; cannot adopt"),
        "{output:?}"
    );
    write_manifest("policy.yaml", "core/configmaps.yaml", "{}", "# empty");
    run_hosts(&["--controller", "metal-csr-approver/metal-csr-approver"])
        .assert_error(&["the policy is empty"]);
}

#[test]
fn the_commands_that_diagnose_ends_with_keep_an_adopted_inventory_namespace() {
    let directory = tempfile::tempdir().unwrap();
    for path in [
        "examples/dhcp-lab.yaml",
        "manifests/deployment.yaml",
        "manifests/policy.yaml",
    ] {
        let text = fs::read_to_string(format!("{ROOT}/{path}"))
            .unwrap()
            .replace("openshift-machine-api", "metal3");
        fs::write(directory.path().join(path.replace('/', "-")), text).unwrap();
    }
    let dump = directory.path().to_str().unwrap();
    let report: serde_json::Value =
        serde_json::from_str(&run_cli(&["diagnose", "--from", dump, "-o", "json"]).stdout).unwrap();
    assert_eq!(
        report["nextResult"],
        json!({"approvedCount": 4, "heldCount": 0})
    );
    let approval = report["nextCommands"][1].as_str().unwrap();
    let output = run_cli(&approval.split(' ').skip(1).collect::<Vec<_>>());
    assert!(output.stdout.contains("3 to approve, 1 held"), "{output:?}");
    run_cli(&["hosts", "--from", dump, "--controller", "a/b"])
        .assert_error(&["no such controller in the dump"]);
}

#[test]
fn a_named_controller_is_found_in_any_namespace_of_a_must_gather_and_in_the_inventorys_dump() {
    let directory = tempfile::tempdir().unwrap();
    let write_controller = |argument: &str| {
        for (name, target) in [
            ("deployment.yaml", "apps/deployments.yaml"),
            ("policy.yaml", "core/configmaps.yaml"),
        ] {
            let path = directory
                .path()
                .join("namespaces/clusters-red")
                .join(target);
            let text = (fs::read_to_string(format!("{ROOT}/manifests/{name}")).unwrap())
                .replace("namespace: metal-csr-approver", "namespace: clusters-red")
                .replace("- --leader-elect\n", &format!("{argument}\n"))
                .replace("    {}", "    hosts: [{name: from-dump}]");
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    };
    let run_hosts = |flags: &str| {
        let line =
            "hosts --from examples/stalled-lab.yaml --controller clusters-red/metal-csr-approver";
        let mut command =
            build_command(&line.split(' ').chain(flags.split(' ')).collect::<Vec<_>>());
        CommandOutput::capture(command.arg(directory.path()), b"")
    };
    write_controller("");
    assert!(run_hosts("--from").stdout.contains("from-dump"));

    let hosted_flags = "-n clusters-red --cluster-name red --inventory-from";
    assert!(
        run_hosts(hosted_flags)
            .stderr
            .contains("no such controller")
    );
    write_controller(
        &[
            "- --kubeconfig=/hosted",
            "- --inventory-in-cluster",
            "- --cluster-name=red",
        ]
        .join("\n            "),
    );
    assert!(
        run_hosts(hosted_flags).stdout.contains("from-dump"),
        "{:?}",
        run_hosts(hosted_flags)
    );
    for (own, other) in [("-n clusters-red", "-n agents"), ("name red", "name blue")] {
        assert!(
            run_hosts(&hosted_flags.replace(own, other))
                .stderr
                .contains("no such controller"),
            "{other}"
        );
    }
    write_controller("- --unknown-flag");
    assert!(run_hosts(hosted_flags).stderr.contains("invalid arguments"));
}

#[test]
fn help_lists_only_the_flags_that_a_command_uses() {
    for (command, unused_flag) in [
        ("run", "--controller"),
        ("policy check", "--kubeconfig"),
        ("completions", "--policy"),
    ] {
        let help = run_cli(&command.split(' ').chain(["--help"]).collect::<Vec<_>>()).stdout;
        assert!(
            help.contains("Usage:") && !help.contains(unused_flag),
            "{help}"
        );
    }
    assert_eq!(
        run_cli(&[
            "policy",
            "check",
            "--policy",
            "policy/default.yaml",
            "--context",
            "unused"
        ])
        .code,
        0
    );
}

#[test]
fn an_inventory_dump_without_namespaces_is_in_the_adopted_one() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["deployment.yaml", "policy.yaml"] {
        let text = fs::read_to_string(format!("{ROOT}/manifests/{name}"))
            .unwrap()
            .replace(NAMESPACE, "metal3");
        fs::write(directory.path().join(name), text).unwrap();
    }
    let agent = HostFixture::new(0)
        .build_agent("red")
        .with_field("metadata.namespace", json!(null));
    let mut command = build_command(&[
        "hosts",
        "--inventory-from",
        "-",
        "--cluster-name",
        "red",
        "--from",
    ]);
    let output =
        CommandOutput::capture(command.arg(directory.path()), agent.to_string().as_bytes());
    assert!(
        output.stdout.contains("worker-0") && !output.stderr.contains("is not read"),
        "{output:?}"
    );
}

/// Runs `args` on `objects` and a controller with this policy and number of replicas.
fn run_beside_controller(
    policy: &str,
    replica_count: u8,
    objects: &[serde_json::Value],
    args: &[&str],
) -> CommandOutput {
    let read_manifest = |name: &str| -> serde_json::Value {
        serde_saphyr::from_str(&fs::read_to_string(format!("{ROOT}/manifests/{name}")).unwrap())
            .unwrap()
    };
    let controller = [
        read_manifest("deployment.yaml").with_field("spec.replicas", replica_count),
        read_manifest("policy.yaml").with_field("data", json!({"policy.yaml": policy})),
    ];
    super::commands::run_on_objects(&[objects, &controller].concat(), args)
}

#[test]
fn no_policy_is_written_from_the_defaults_beside_a_stopped_controller() {
    for args in [["diagnose", "--draft-policy"], ["policy", "show"]] {
        let output = run_beside_controller("requireHostCredential: true", 0, &[], &args);
        output.assert_error(&["scaled to zero"]);
        assert_eq!(output.stdout, "");
    }
    assert_eq!(
        run_beside_controller("requireHostCredential: true", 0, &[], &["diagnose"]).code,
        0
    );
}

#[test]
fn a_simulated_recovery_overrides_an_adopted_approve_serving_as_the_real_one_does() {
    let [late, joined] = [0, 1].map(HostFixture::new);
    let csrs = vec![
        with_creation_time(late.build_client_csr(), after_minutes(5000)),
        joined.build_serving_csr(),
    ];
    let objects = [
        late.build_ipi_objects(),
        joined.build_ipi_objects(),
        vec![joined.build_node()],
        csrs,
    ]
    .concat();
    let run =
        |args: &[&str]| run_beside_controller("approveServing: false", 1, &objects, args).stdout;
    assert!(
        run(&["diagnose"]).contains("this approves 2 CSRs"),
        "{}",
        run(&["diagnose"])
    );
    assert!(run(&["approve", "--recover", "--host", "metal-0"]).contains("2 to approve"));
}
