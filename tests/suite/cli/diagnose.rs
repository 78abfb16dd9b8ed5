//! `diagnose`, and the simulation and grouping of fixes in the other commands.

mod offers;
mod printed_commands;

use fixtures::{lab::StalledLab, *};
use serde_json::{Value, json};

use super::commands::run_on_objects;
use crate::harness::*;

fn build_lab() -> (StalledLab, Vec<Value>) {
    let lab = StalledLab::new(20, HostFixture::new);
    let objects = [lab.build_objects(), lab.build_csrs()].concat();
    (lab, objects)
}

/// The code and host count of each cause.
fn list_causes(objects: &[Value]) -> Vec<String> {
    let report = run_on_objects(objects, &["diagnose", "-o", "json"]).parse_json();
    let format_cause = |cause: &Value| {
        format!(
            "{} {}",
            cause["code"].as_str().unwrap(),
            cause["hosts"].as_array().unwrap().len()
        )
    };
    report["causes"]
        .as_array()
        .unwrap()
        .iter()
        .map(format_cause)
        .collect()
}

fn run_with_policy(objects: &[Value], args: &[&str], policy: &str) -> CommandOutput {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, policy).unwrap();
    run_on_objects(
        objects,
        &[args, &["--policy", file.path().to_str().unwrap()]].concat(),
    )
}

fn enable_additions(draft: &str) -> String {
    draft.replace("\n#+ ", "\n")
}

#[test]
fn the_stalled_lab_fits_in_40_lines() {
    let dump = build_list(&[build_openshift_config(), build_lab().1].concat()).to_string();
    for columns in ["80", "120"] {
        let mut command = build_command(&["diagnose", "--from", "-"]);
        let output = CommandOutput::capture(command.env("COLUMNS", columns), dump.as_bytes());
        assert!(
            output.code == 1 && output.stdout.lines().count() <= 40,
            "{}",
            output.stdout
        );
        insta::assert_snapshot!(format!("lab_{columns}"), output.stdout);
    }
}

#[test]
fn the_draft_keeps_the_policy_and_lists_nothing_from_a_single_requestor() {
    let (_, mut objects) = build_lab();
    objects.retain(|object| object.get_name() != "csr-client-openshift-worker-2");
    objects
        .extend(["worker-2.elsewhere.example", "unlisted.dhcp.lab.example"].map(build_client_csr));
    let policy = "\u{feff}joinWindow: 3h # slow BMCs\nlimits: {namePattern: '.*'}\nhosts:\n- \
                  {name: Openshift-Master-0, macs: ['52:54:00:11:11:11']}\n";
    let draft = run_with_policy(
        &objects,
        &["diagnose", "--draft-policy", "--domain", "flag.example"],
        policy,
    )
    .stdout;
    assert!(
        !draft.contains("elsewhere") && !draft.contains("unlisted"),
        "{draft}"
    );
    for kept in [
        "3h",
        "namePattern",
        "52:54:00:11:11:11",
        "flag.example",
        "# slow BMCs\njoinWindow",
    ] {
        assert!(draft.contains(kept), "{kept}: {draft}");
    }
    assert!(
        run_with_policy(&objects, &["approve"], &enable_additions(&draft))
            .stdout
            .contains("19 to approve, 5 held"),
        "{draft}"
    );
}

#[test]
fn other_approvers_are_found_in_a_dump() {
    let build_binding = |name: &str, role: &str| {
        build_object(
            "rbac.authorization.k8s.io/v1",
            "ClusterRoleBinding",
            name,
            START,
        )
        .with_field(
            "roleRef",
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}),
        )
        .with_field(
            "subjects",
            json!([{"kind": "Group", "name": "system:bootstrappers"}]),
        )
    };
    let directory = tempfile::tempdir().unwrap();
    let host = HostFixture::new(0);
    let declared_host = host.build_ipi_objects().into_iter().map(|object| {
        object.with_field(
            "metadata.annotations",
            json!({"metal-csr-approver/requestor": "own"}),
        )
    });
    let objects: Vec<_> = declared_host
        .chain([build_binding("unrelated", "view")])
        .collect();
    let diagnose_with = |object: Value| {
        let path = directory.path().join(get_must_gather_path(&object));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, object.to_string()).unwrap();
        run_on_objects(
            &objects,
            &["diagnose", "--from", directory.path().to_str().unwrap()],
        )
        .stdout
    };
    let config = build_object("v1", "ConfigMap", "machine-approver-config", START)
        .with_field("metadata.namespace", "openshift-cluster-machine-approver");

    let stdout = diagnose_with(config.clone());
    assert!(
        stdout.contains("were not read") && stdout.contains("does not set nodeClientCert"),
        "{stdout}"
    );
    diagnose_with(config.with_field(
        "data",
        json!({"config.yaml": "nodeClientCert: {disabled: true}"}),
    ));
    let stdout = diagnose_with(build_binding("default", "system:basic-user"));
    assert!(
        !stdout.contains("were not read") && !stdout.contains("approves every"),
        "{stdout}"
    );
    assert!(!stdout.contains("nodeClientCert"), "{stdout}");
    let role = "system:certificates.k8s.io:certificatesigningrequests:nodeclient";
    assert!(diagnose_with(build_binding("auto", role)).contains("delete clusterrolebinding/auto"));
}

#[test]
fn a_masters_name_is_never_declared_on_a_worker() {
    let (lab, objects) = build_lab();
    let report =
        run_on_objects(&objects, &["explain", &lab.masters[1].fqdn, "-o", "json"]).parse_json();
    let commands: Vec<_> = report["candidates"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|candidate| candidate["command"].as_str())
        .collect();
    assert!(
        matches!(commands[..], [command] if command.contains("/openshift-master-1 ")),
        "{report}"
    );
    assert_eq!(
        report["candidates"][0]["proof"],
        "Tested on a copy of the objects, this approves 1 CSR."
    );
}

#[test]
fn a_fix_that_takes_another_hosts_address_is_withheld() {
    let [requestor, owner] = [0, 1].map(HostFixture::new);
    let csr = build_serving_csr(&requestor.fqdn, &[&owner.v4]);
    let objects = [
        requestor.build_ipi_objects(),
        owner.build_ipi_objects(),
        vec![requestor.build_node(), csr],
    ]
    .concat();
    for (more_objects, is_suggested) in [
        (vec![], true),
        (vec![owner.build_node()], false),
        (vec![owner.build_serving_csr()], false),
    ] {
        for args in [&["approve"][..], &["diagnose"], &["explain", "metal-0"]] {
            let stdout =
                run_on_objects(&[objects.clone(), more_objects.clone()].concat(), args).stdout;
            assert_eq!(stdout.contains("oc annotate"), is_suggested, "{stdout}");
        }
    }
}

#[test]
fn an_address_that_two_hosts_request_is_pinned_to_neither() {
    let build_objects = |host: HostFixture| {
        [
            host.build_ipi_objects(),
            vec![
                host.build_node(),
                build_serving_csr(&host.fqdn, &["192.0.2.200"]),
            ],
        ]
        .concat()
    };
    let objects = [0, 1].map(HostFixture::new).map(build_objects).concat();
    for command in ["approve", "diagnose"] {
        let stdout = run_on_objects(&objects, &[command]).stdout;
        assert!(
            stdout.contains("VIP")
                && !stdout.contains("oc annotate")
                && !stdout.contains("--address-range"),
            "{stdout}"
        );
    }
    let nodes = ["a", "b"].map(|name| build_node(name, START, &["192.0.2.200"]));
    assert!(
        !run_on_objects(&nodes, &["hosts", "--export"])
            .stdout
            .contains("\"192.0.2.200\"")
    );
}

#[test]
fn causes_without_a_held_csr_are_reported() {
    let [silent, unsigned, unreachable] = [0, 1, 2].map(HostFixture::new);
    let objects = [
        [&silent, &unsigned, &unreachable]
            .map(HostFixture::build_ipi_objects)
            .concat(),
        vec![
            with_condition(unsigned.build_client_csr(), "Approved")
                .with_field("status.conditions.0.reason", "AutoApproved"),
            mark_unreachable(unreachable.build_node(), after_minutes(30)),
        ],
    ];
    assert_eq!(
        list_causes(&objects.concat()),
        [
            "OtherApprover 3",
            "NoCsr 1",
            "NodeUnreachable 1",
            "NotSigned 1"
        ]
    );
    assert_eq!(run_on_objects(&objects.concat(), &["diagnose"]).code, 0);
}

#[test]
fn a_powered_off_cluster_has_one_cause() {
    let build_objects = |host: HostFixture| {
        let csr = with_creation_time(host.build_client_csr(), after_minutes(90_000));
        [
            host.build_ipi_objects(),
            vec![mark_unreachable(host.build_node(), after_minutes(30)), csr],
        ]
        .concat()
    };
    let objects = [0, 1, 2].map(HostFixture::new).map(build_objects).concat();
    assert_eq!(list_causes(&objects), ["NodeSilent 3"]);
    let stdout = run_on_objects(&objects, &["diagnose"]).stdout;
    assert!(
        [
            "The cluster was off",
            "approve --recover",
            "approves 3 CSRs"
        ]
        .iter()
        .all(|text| stdout.contains(text)),
        "{stdout}"
    );
}

#[test]
fn every_format_has_the_same_causes_and_escapes_a_requestors_text() {
    let username = "[x](http://x.example) @admin <b> `\n# \x1b[2J";
    let objects = [
        build_lab().1,
        vec![build_client_csr("worker-0").with_field("spec.username", username)],
    ]
    .concat();
    let [json, yaml, markdown] = ["json", "yaml", "markdown"]
        .map(|format| run_on_objects(&objects, &["diagnose", "-o", format]));
    assert_eq!(
        json.parse_json(),
        serde_saphyr::from_str::<Value>(&yaml.stdout).unwrap()
    );
    insta::assert_snapshot!(markdown.stdout);
    run_on_objects(&objects, &["hosts", "-o", "markdown"]).assert_error(&["markdown"]);
}

#[test]
fn the_dry_run_and_hosts_group_equal_causes_in_natural_order() {
    let objects = build_lab().1;
    for command in ["approve", "hosts"] {
        let stdout = run_on_objects(&objects, &[command]).stdout;
        assert!(
            stdout.find("worker-2 ") < stdout.find("worker-10 ") && stdout.lines().count() < 70,
            "{stdout}"
        );
        assert!(!stdout.contains("--recover"), "{stdout}");
    }
    assert_eq!(
        run_on_objects(&objects, &["approve", "-o", "json"]).parse_json()["requests"]
            .as_array()
            .unwrap()
            .len(),
        23
    );
}

#[test]
fn hosts_and_explain_take_a_host_or_node_name() {
    let [joined, waiting] = [0, 1].map(HostFixture::new);
    let objects = [
        joined.build_ipi_objects(),
        waiting.build_ipi_objects(),
        vec![joined.build_node(), joined.build_serving_csr()],
    ]
    .concat();
    for name in [
        &joined.name,
        &joined.hostname,
        &joined.fqdn,
        &format!("node/{}", joined.fqdn),
    ] {
        let hosts =
            run_on_objects(&objects, &["hosts", name, "-o", "json"]).parse_json()["hosts"].take();
        assert_eq!(
            (hosts.as_array().unwrap().len(), &hosts[0]["node"]),
            (1, &json!(joined.fqdn))
        );
        assert_eq!(
            run_on_objects(&objects, &["explain", name, "-o", "json"]).parse_json()["name"],
            "csr-serving-metal-0"
        );
    }
    assert!(
        run_on_objects(&objects, &["explain", "metal-1"])
            .stdout
            .contains("No CSR matches this host")
    );
    for command in ["hosts", "explain"] {
        run_on_objects(&objects, &[command, "none"]).assert_error(&["matches no host"]);
    }
}

#[test]
fn the_example_has_the_labs_three_causes() {
    let output = run_cli(&["diagnose", "--from", "examples/dhcp-lab.yaml"]);
    assert_eq!((output.code, output.stderr.as_str()), (1, ""));
    insta::assert_snapshot!(output.stdout);
}

#[test]
fn requestors_are_shown_with_the_approver_that_ignores_them() {
    let [own, shared] = [0, 1].map(HostFixture::new);
    let mut objects = [own.build_ipi_objects(), shared.build_ipi_objects()].concat();
    objects[0] = objects[0]
        .clone()
        .with_annotation("requestor", "system:serviceaccount:kube-hosts:metal-0");
    let hosts = run_on_objects(&objects, &["hosts", "-o", "json"]).parse_json()["hosts"].take();
    assert_eq!(
        json!([hosts[0]["requestor"], hosts[1]["requestor"]]),
        json!(["system:serviceaccount:kube-hosts:metal-0", null])
    );
    let stdout = run_on_objects(&objects, &["diagnose"]).stdout;
    assert!(
        stdout.contains("credential: metal-1.")
            && stdout.contains("nodeClientCert: {disabled: true}"),
        "{stdout}"
    );
}

#[test]
fn an_old_node_is_deleted_and_a_cluster_without_inventory_is_recovered() {
    let host = HostFixture::new(0);
    let node = mark_unreachable(
        build_node(&host.fqdn, after_minutes(-900), &[]),
        after_minutes(-100),
    );
    for (inventory, expected) in [
        (host.build_ipi_objects(), "oc delete node worker-0"),
        (vec![], "approve --recover"),
    ] {
        for command in ["approve", "diagnose"] {
            let objects = [
                inventory.clone(),
                vec![node.clone(), host.build_client_csr()],
            ]
            .concat();
            let stdout = run_on_objects(&objects, &[command]).stdout;
            assert!(
                stdout.contains(expected) && stdout.contains("approves 1 CSR"),
                "{stdout}"
            );
        }
    }
}

#[test]
fn a_paused_host_and_one_under_remediation_are_named_so() {
    let [paused, remediated] = [0, 1].map(HostFixture::new);
    let annotate =
        |object: Value, key: &str| object.with_field("metadata.annotations", json!({key: ""}));
    let machine = annotate(
        remediated.build_machine(),
        "host.metal3.io/external-remediation",
    );
    let objects = [
        annotate(paused.build_host(), "baremetalhost.metal3.io/paused"),
        remediated.build_consumed_host(&machine),
        machine,
    ];
    let hosts = run_on_objects(&objects, &["hosts", "-o", "json"]).parse_json()["hosts"].take();
    assert_eq!(
        json!([
            hosts[0]["conditions"],
            hosts[1]["conditions"],
            hosts[1]["open"]
        ]),
        json!([["paused"], ["under remediation"], false])
    );
    assert!(
        hosts[1]["detail"]
            .as_str()
            .unwrap()
            .contains("returns with no CSR"),
        "{hosts}"
    );
}
