//! Which fixes `diagnose` offers, and how its draft proposes them.

use fixtures::*;
use serde_json::{Value, json};

use super::{build_lab, enable_additions, run_with_policy};
use crate::{cli::commands::run_on_objects, harness::*};

fn format_next_commands(objects: &[Value]) -> String {
    let report = run_on_objects(objects, &["diagnose", "-o", "json"]).parse_json();
    let commands = report["nextCommands"]
        .as_array()
        .unwrap()
        .iter()
        .map(|command| command.as_str().unwrap());
    commands.collect::<Vec<_>>().join("\n")
}

fn build_inventory(host_count: u16) -> Vec<Value> {
    (0..host_count)
        .flat_map(|number| HostFixture::new(number).build_ipi_objects())
        .collect()
}

/// A running Node of host `number` that requests `address`.
fn build_requesting_node(number: u16, address: &str) -> Vec<Value> {
    let host = HostFixture::new(number);
    vec![host.build_node(), build_serving_csr(&host.fqdn, &[address])]
}

#[test]
fn a_domain_needs_two_hosts_that_nobody_requests_under_another() {
    let offers_domain = |names: &[&str], nodes: &[&str]| {
        let csrs = names.iter().copied().map(build_client_csr);
        let nodes = nodes
            .iter()
            .map(|name| build_node(name, after_minutes(5), &[]));
        let objects: Vec<_> = build_inventory(4)
            .into_iter()
            .chain(csrs)
            .chain(nodes)
            .collect();
        let is_printed = format_next_commands(&objects).contains("--domain a.example");
        assert!(
            !is_printed
                || objects
                    .iter()
                    .any(|object| object.get_name() == "worker-3.a.example")
        );
        run_on_objects(&objects, &["diagnose"])
            .stdout
            .contains("The domain a.example is not trusted")
    };
    assert!(offers_domain(
        &["worker-0.a.example", "worker-1.a.example"],
        &[]
    ));
    assert!(!offers_domain(
        &["worker-0.a.example", "metal-0.a.example"],
        &[]
    ));
    for rival in ["worker-1.b.example", "worker-1.ocp.lab.example", "worker-1"] {
        let names = ["worker-0.a.example", "worker-1.a.example", rival];
        assert!(!offers_domain(&names, &[]), "{rival}");
    }
    let four_hosts = [0, 1, 2, 3].map(|number| format!("worker-{number}.a.example"));
    let rivals = ["worker-0.b.example", "worker-1.b.example"];
    assert!(!offers_domain(
        &four_hosts
            .iter()
            .map(String::as_str)
            .chain(rivals)
            .collect::<Vec<_>>(),
        &[]
    ));
    let contested = [
        "worker-0.a.example",
        "worker-1.a.example",
        "worker-1.b.example",
    ];
    assert!(offers_domain(&contested, &["worker-3.a.example"]));
    for joined in [&["worker-0", "worker-1"][..], &["worker-0"]] {
        assert!(
            !offers_domain(&["worker-0.a.example", "worker-1.a.example"], joined),
            "{joined:?}"
        );
    }
}

#[test]
fn a_name_under_an_untrusted_domain_is_declared_only_if_a_node_has_it() {
    let name = "worker-0.elsewhere.example";
    for args in [&["diagnose"][..], &["approve"], &["explain", "metal-0"]] {
        let requested = [build_inventory(2), vec![build_client_csr(name)]].concat();
        let stdout = run_on_objects(&requested, args).stdout;
        assert!(
            !stdout.contains("annotate") && stdout.contains("Only a bootstrap credential"),
            "{stdout}"
        );
        let joined = [
            build_inventory(2),
            vec![
                build_node(name, START, &[]),
                build_serving_csr(name, &[name]),
            ],
        ];
        assert!(
            run_on_objects(&joined.concat(), args)
                .stdout
                .contains(&format!("names={name}")),
            "{args:?}"
        );
    }
}

#[test]
fn no_command_includes_a_value_that_only_its_requestor_supports() {
    let host = HostFixture::new(0);
    let with_sans = |sans: &[&str]| vec![host.build_node(), build_serving_csr(&host.fqdn, sans)];
    let unnamed = HostFixture {
        name: "openshift-spare".into(),
        ..HostFixture::new(2)
    };
    for (objects, expected) in [
        (
            with_sans(&["vault.corp.example", "192.0.2.99"]),
            "diagnose --apply",
        ),
        (with_sans(&["198.51.100.7"]), "diagnose --apply"),
        (
            with_sans(&["worker-1.dhcp.example"]),
            "its first label matches host",
        ),
        (
            [
                build_requesting_node(0, "198.51.100.7"),
                build_requesting_node(1, "198.51.100.9"),
            ]
            .concat(),
            "--apply",
        ),
        (
            vec![unnamed.build_host(), build_client_csr("spare")],
            "diagnose --apply",
        ),
    ] {
        let csr_name = objects.last().unwrap().get_name().to_owned();
        let objects = [build_inventory(2), objects].concat();
        for args in [
            &["diagnose"][..],
            &["explain", &csr_name],
            &["approve"],
            &["diagnose", "--draft-policy"],
        ] {
            let stdout = run_on_objects(&objects, args).stdout;
            assert!(
                !stdout.contains("oc annotate") && !stdout.contains("--address-range"),
                "{stdout}"
            );
            assert!(
                stdout.contains(expected)
                    || args[0] == "approve"
                    || args.contains(&"--draft-policy"),
                "{stdout}"
            );
        }
    }
}

#[test]
fn a_range_spans_the_requests_and_leaves_out_the_gateway_and_the_vips() {
    let addresses = [
        "192.0.2.1",
        "192.0.2.3",
        "192.0.2.4",
        "192.0.2.90",
        "192.0.2.95",
    ];
    let nodes = (0..)
        .zip(addresses)
        .flat_map(|(number, address)| build_requesting_node(number, address));
    assert_eq!(
        format_next_commands(
            &build_inventory(5)
                .into_iter()
                .chain(nodes)
                .collect::<Vec<_>>()
        ),
        "metal-csr-approver approve --from - --address-range 192.0.2.3-192.0.2.4 --address-range \
         192.0.2.90-192.0.2.95"
    );
}

#[test]
fn no_command_approves_the_gateway_or_the_control_plane_endpoint() {
    let cluster = build_object("cluster.x-k8s.io/v1beta2", "Cluster", "lab", START)
        .with_field("metadata.namespace", NAMESPACE)
        .with_field("spec.controlPlaneEndpoint.host", "192.0.2.200");
    for (address, expected) in [
        ("192.0.2.1", "usually the gateway"),
        ("192.0.2.200", "Never approve a VIP"),
    ] {
        let objects = [
            build_inventory(1),
            vec![cluster.clone()],
            build_requesting_node(0, address),
        ]
        .concat();
        for args in [&["diagnose"][..], &["approve"], &["explain", "metal-0"]] {
            let stdout = run_on_objects(&objects, args).stdout;
            assert!(
                stdout.contains(expected) && !stdout.contains("annotate"),
                "{stdout}"
            );
        }
    }
}

#[test]
fn a_fix_that_approves_nothing_is_not_offered() {
    let host = HostFixture::new(0);
    let csr = build_serving_csr(&host.fqdn, &["192.0.2.99", API_VIP]);
    let objects = [build_inventory(1), vec![host.build_node(), csr]].concat();
    assert_eq!(format_next_commands(&objects), "");
    let stdout = run_on_objects(&objects, &["approve"]).stdout;
    assert!(
        stdout.contains("would leave the CSR held for ReservedAddress")
            && !stdout.contains("annotate"),
        "{stdout}"
    );
}

#[test]
fn a_recovery_names_its_hosts_unless_every_host_needs_it() {
    let build_expired = |number| {
        let host = HostFixture {
            fqdn: format!("worker-{number}.a.example"),
            ..HostFixture::new(number)
        };
        let csr = with_creation_time(host.build_client_csr(), after_minutes(90_000));
        [mark_unreachable(host.build_node(), after_minutes(30)), csr]
    };
    let expired: Vec<_> = (0..6).flat_map(build_expired).collect();
    assert_eq!(
        format_next_commands(&[build_inventory(6), expired.clone()].concat()),
        "metal-csr-approver approve --recover --from - --domain a.example"
    );
    let command = format_next_commands(&[build_inventory(7), expired].concat());
    assert!(
        command.matches(" --host ").count() == 6 && command.ends_with("--domain a.example"),
        "{command}"
    );
}

#[test]
fn the_draft_approves_nothing_until_its_additions_are_enabled() {
    let (lab, mut objects) = build_lab();
    let draft = run_on_objects(&objects, &["diagnose", "--draft-policy"]).stdout;
    insta::assert_snapshot!(draft);
    assert!(
        run_with_policy(&objects, &["approve"], &draft)
            .stdout
            .contains("0 to approve, 23 held")
    );
    assert_eq!(
        run_with_policy(&objects, &["diagnose", "--draft-policy"], &draft).stdout,
        draft
    );

    // The masters get annotations, which are not in the draft.
    let enabled = enable_additions(&draft);
    assert!(
        run_with_policy(&objects, &["approve"], &enabled)
            .stdout
            .contains("20 to approve, 3 held")
    );
    objects.extend(
        lab.workers
            .iter()
            .flat_map(|worker| [worker.build_node(), worker.build_serving_csr()]),
    );
    assert!(
        run_with_policy(&objects, &["approve"], &enabled)
            .stdout
            .contains("20 to approve, 3 held")
    );
}

#[test]
fn a_draft_without_any_key_is_a_mapping() {
    let draft = run_on_objects(&build_inventory(1), &["diagnose", "--draft-policy"]).stdout;
    assert_eq!(serde_saphyr::from_str::<Value>(&draft).unwrap(), json!({}));
}

#[test]
fn a_draft_extends_a_listed_host_line_by_line() {
    let objects = [
        build_node("a", START, &[]),
        build_serving_csr("a", &["a", "alias", "192.0.2.20", "192.0.2.21"]),
    ];
    let policy = "hosts: [{name: A, addresses: [192.0.2.20]}]";
    let draft = run_with_policy(&objects, &["diagnose", "--draft-policy"], policy).stdout;
    assert!(
        run_with_policy(&objects, &["approve"], &draft)
            .stdout
            .contains("0 to approve"),
        "{draft}"
    );
    assert!(
        run_with_policy(&objects, &["approve"], &enable_additions(&draft))
            .stdout
            .contains("1 to approve")
    );
    assert_eq!(
        run_with_policy(&objects, &["diagnose", "--draft-policy"], &draft).stdout,
        draft
    );
}

#[test]
fn a_cluster_without_inventory_is_offered_registered_nodes_a_range_and_listed_hosts() {
    let build_objects = |(name, address)| {
        [
            build_node(name, START, &[address]),
            build_serving_csr(name, &[name, address]),
        ]
    };
    let mut objects = [
        ("a.lab.example", "192.0.2.30"),
        ("b.lab.example", "192.0.2.40"),
    ]
    .map(build_objects)
    .concat();
    objects.push(build_client_csr("c"));
    let draft = run_on_objects(&objects, &["diagnose", "--draft-policy"]).stdout;
    assert!(
        run_with_policy(&objects, &["approve"], &draft)
            .stdout
            .contains("0 to approve"),
        "{draft}"
    );
    let expected = json!({
        "domains": ["lab.example"],
        "addressRanges": ["192.0.2.30-192.0.2.40"],
        "hosts": [{"name": "c", "joinUntil": after_minutes(73)}],
        "trustRegisteredNodes": true,
    });
    assert_eq!(
        serde_saphyr::from_str::<Value>(&enable_additions(&draft)).unwrap(),
        expected
    );
    assert!(
        run_with_policy(&objects, &["approve"], &enable_additions(&draft))
            .stdout
            .contains("3 to approve")
    );

    objects.extend(build_inventory(1));
    assert_eq!(format_next_commands(&objects), "");
}

#[test]
fn an_approval_names_the_source_of_a_domain_and_a_range() {
    let name = "worker-0.a.example";
    let objects = [
        build_inventory(1),
        vec![build_serving_csr(name, &["192.0.2.99"])],
    ]
    .concat();
    let get_message =
        |output: CommandOutput| output.parse_json()["requests"][0]["message"].to_string();
    let flags = [
        "approve",
        "-o",
        "json",
        "--domain",
        "a.example",
        "--address-range",
        "192.0.2.96/28",
    ];
    let message = get_message(run_on_objects(&objects, &flags));
    assert!(
        message.contains("--domain a.example")
            && message.contains("(--address-range 192.0.2.96/28)"),
        "{message}"
    );
    let policy = "{domains: [a.example], addressRanges: [192.0.2.96/28]}";
    let message = get_message(run_with_policy(&objects, &flags, policy));
    assert!(
        message.contains("policy domains a.example") && message.contains("(policy addressRanges"),
        "{message}"
    );
}

#[test]
fn apply_needs_a_terminal_and_a_cluster() {
    run_cli(&["diagnose", "--apply"]).assert_error(&["needs a terminal"]);
    run_on_objects(&[], &["diagnose", "--apply"]).assert_error(&["cannot be used with"]);
}
