//! `hosts --import`, `hosts --export`, and `--join-for`.

use std::fs;

use fixtures::*;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;

const INSTALL_CONFIG: &str = r#"apiVersion: v1
baseDomain: lab.example
metadata:
  name: ocp
platform:
  baremetal:
    apiVIPs: [192.0.2.5, "2001:db8:1::5"]
    ingressVIP: 192.0.2.10
    hosts:
      - name: worker-0
        bmc:
          username: admin
          password: secret-password
        bootMACAddress: 52:54:00:00:00:10
        networkConfig:
          interfaces:
            - name: eno1
              ipv4: {enabled: true, address: [{ip: 192.0.2.20, prefix-length: 24}]}
              ipv6: {address: [{ip: "2001:DB8:1:0::20"}, {ip: "fe80::1"}]}
            - name: eno2
              ipv4: {enabled: false, address: [{ip: 192.0.2.98}]}
            - name: eno3
              state: absent
              ipv4: {address: [{ip: 192.0.2.99}]}
      - name: openshift-worker-1
        bootMACAddress: 52:54:00:00:00:11
pullSecret: '{"auths": {"registry.example": {"auth": "secret-token"}}}'
"#;

const AGENT_CONFIG: &str = "apiVersion: v1beta1
kind: AgentConfig
rendezvousIP: 192.0.2.20
hosts:
  - hostname: Worker-2
    interfaces: [{name: eno1, macAddress: 52:54:00:00:00:12}]
    networkConfig:
      interfaces:
        - mac-address: 52:54:00:00:01:12
          ipv4: {address: [{ip: 192.0.2.22}]}
  - interfaces: [{name: eno1, macAddress: 52:54:00:00:00:11}]
    networkConfig:
      interfaces: [{ipv4: {address: [{ip: 192.0.2.121}]}}]
";

const LIBVIRT_NETWORK: &str = "<network xmlns:dnsmasq='urn:example:dnsmasq'>
  <domain name='ocp.lab.example' localOnly='yes'/>
  <dns>
    <host ip='192.0.2.5'><hostname>api</hostname></host>
    <host ip='192.0.2.2'><hostname>ns1</hostname></host>
    <host ip='192.0.2.21'><hostname>worker-1</hostname></host>
  </dns>
  <ip address='192.0.2.1'><dhcp>
    <range start='192.0.2.20' end='192.0.2.60'/>
    <host mac='52:54:00:00:01:10' name='worker-0.ocp.lab.example' ip='192.0.2.20'/>
    <host mac='52:54:00:00:00:11' name='worker-1' ip='192.0.2.21'/>
  </dhcp></ip>
  <ip family='ipv6' address='2001:db8:1::1'><dhcp>
    <host id='0:3:0:1:52:54:0:0:0:11' ip='2001:db8:1::21'/>
  </dhcp></ip>
  <dnsmasq:options><dnsmasq:option \
                               value='address=/.apps.ocp.lab.example/192.0.2.10'/></dnsmasq:\
                               options>
</network>
";

/// Runs `hosts --import` on `files`, named `0`, `1` and so on, with `policy.yaml` in the same
/// directory.
fn run_import(files: &[&str], policy: &str, flags: &[&str]) -> CommandOutput {
    let directory = TempDir::new().unwrap();
    let mut command = build_command(&[&["hosts"], flags, &["--import"]].concat());
    for (index, text) in files.iter().enumerate() {
        fs::write(directory.path().join(index.to_string()), text).unwrap();
        command.arg(index.to_string());
    }
    fs::write(directory.path().join("policy.yaml"), policy).unwrap();
    let output = CommandOutput::capture(command.current_dir(&directory), b"");
    assert!(!format!("{output:?}").contains("secret-"), "{output:?}");
    output
}

#[track_caller]
fn parse_policy(output: &CommandOutput) -> Value {
    assert_eq!(output.code, 0, "{output:?}");
    serde_saphyr::from_str(&output.stdout).unwrap()
}

fn import_files(files: &[&str]) -> Value {
    parse_policy(&run_import(files, "", &[]))
}

#[test]
fn install_config_gives_hosts_the_domain_and_the_vips() {
    let expected = json!({
        "domains": ["ocp.lab.example"],
        "reservedAddresses": ["192.0.2.5", "2001:db8:1::5", "192.0.2.10"],
        "hosts": [
            {"name": "worker-0", "addresses": ["192.0.2.20", "2001:db8:1::20"], "macs": ["52:54:00:00:00:10"]},
            {"name": "openshift-worker-1", "macs": ["52:54:00:00:00:11"]},
        ],
    });
    assert_eq!(import_files(&[INSTALL_CONFIG]), expected);
    assert_eq!(
        import_files(&[&format!("\u{feff}{}", INSTALL_CONFIG.replace('\n', "\r\n"))]),
        expected
    );
    let from_stdin = CommandOutput::capture(
        &mut build_command(&["hosts", "--import", "-"]),
        INSTALL_CONFIG.as_bytes(),
    );
    assert_eq!(parse_policy(&from_stdin), expected);
}

#[test]
fn agent_and_nodes_config_give_hosts_and_report_one_without_a_hostname() {
    let nodes_config = &AGENT_CONFIG[AGENT_CONFIG.find("hosts:").unwrap()..];
    let host = json!({"name": "worker-2", "addresses": ["192.0.2.22"], "macs": ["52:54:00:00:00:12", "52:54:00:00:01:12"]});
    for config in [AGENT_CONFIG, nodes_config] {
        let output = run_import(&[config], "", &[]);
        assert_eq!(parse_policy(&output), json!({"hosts": [host]}));
        assert!(
            output
                .stderr
                .contains("host with MAC address 52:54:00:00:00:11 is left out"),
            "{output:?}"
        );
    }
}

#[test]
fn a_libvirt_network_gives_both_families_and_reserves_the_records_of_no_host() {
    let expected = json!({
        "domains": ["ocp.lab.example"],
        "reservedAddresses": ["192.0.2.5", "192.0.2.10", "192.0.2.2"],
        "hosts": [
            {"name": "worker-0.ocp.lab.example", "addresses": ["192.0.2.20"], "macs": ["52:54:00:00:01:10"]},
            {"name": "worker-1", "addresses": ["192.0.2.21", "2001:db8:1::21"], "macs": ["52:54:00:00:00:11"]},
        ],
    });
    for id in [
        "0:3:0:1:52:54:0:0:0:11",
        "00:01:00:01:aa:bb:cc:dd:52:54:00:00:00:11",
        "01:52:54:00:00:00:11",
    ] {
        assert_eq!(
            import_files(&[&LIBVIRT_NETWORK.replace("0:3:0:1:52:54:0:0:0:11", id)]),
            expected,
            "{id}"
        );
    }
}

#[test]
fn files_merge_by_name_or_mac_address() {
    let output = run_import(&[INSTALL_CONFIG, AGENT_CONFIG, LIBVIRT_NETWORK], "", &[]);
    let hosts = &parse_policy(&output)["hosts"];
    assert_eq!((hosts.as_array().unwrap().len(), &*output.stderr), (3, ""));
    assert_eq!(
        hosts[0]["macs"],
        json!(["52:54:00:00:00:10", "52:54:00:00:01:10"])
    );
    let expected = json!({
        "name": "openshift-worker-1", "names": ["worker-1"], "macs": ["52:54:00:00:00:11"],
        "addresses": ["192.0.2.121", "192.0.2.21", "2001:db8:1::21"],
    });
    assert_eq!(hosts[1], expected);
}

#[test]
fn two_hosts_of_one_file_never_merge() {
    let copied_mac = INSTALL_CONFIG.replace("00:00:11", "00:00:10");
    run_import(&[&copied_mac], "", &[])
        .assert_error(&["0: hosts worker-0 and openshift-worker-1", "MAC address"]);
    let swapped_mac = LIBVIRT_NETWORK
        .replace("00:01:10", "00:00:12")
        .replace("worker-1'", "worker-2'");
    run_import(&[AGENT_CONFIG, &swapped_mac], "", &[])
        .assert_error(&["1: hosts worker-0.ocp.lab.example and worker-2"]);
}

/// A network whose `api` and `apps` records have the address of its first host.
fn build_network_without_vip(names: &[&str]) -> String {
    let entries = (20..)
        .zip(names)
        .map(|(number, name)| format!("<host name='{name}' ip='192.0.2.{number}'/>"));
    format!(
        "<network><dns><host \
         ip='192.0.2.20'><hostname>api</hostname><hostname>a.apps.lab</hostname></host></\
         dns><ip><dhcp>{}</dhcp></ip></network>",
        entries.collect::<Vec<_>>().concat()
    )
}

#[test]
fn the_api_address_is_reserved_unless_its_host_is_known_to_be_a_node() {
    let (reserved, unreserved) = (json!(["192.0.2.20"]), Value::Null);
    let with_policy = ["--policy", "policy.yaml"];
    for (names, policy, args, expected) in [
        (&["cp"][..], "", &[][..], &unreserved),
        (&["cp", "worker"], "", &["cp", "worker"], &unreserved),
        (
            &["cp", "worker"],
            "hosts: [{name: cp, addresses: [192.0.2.20]}]",
            &with_policy,
            &unreserved,
        ),
        (&["lb", "worker"], "", &[], &reserved),
        (&["lb", "worker"], "", &["worker"], &reserved),
        (&["lb"], "hosts: [{name: worker}]", &with_policy, &reserved),
        (
            &["lb", "worker"],
            "hosts: [{name: worker, addresses: [192.0.2.21]}]",
            &with_policy,
            &reserved,
        ),
    ] {
        let output = run_import(&[&build_network_without_vip(names)], policy, args);
        assert_eq!(
            parse_policy(&output)["reservedAddresses"],
            *expected,
            "{names:?} {args:?}"
        );
    }
    let output = run_import(&[&build_network_without_vip(&["lb", "worker"])], "", &[]);
    assert!(
        output
            .stderr
            .contains("192.0.2.20 of host lb is also in reservedAddresses"),
        "{output:?}"
    );

    let declared_vip = INSTALL_CONFIG.replace("192.0.2.10", "192.0.2.20");
    assert_eq!(
        parse_policy(&run_import(&[&declared_vip], "", &["worker-0"]))["reservedAddresses"][2],
        "192.0.2.20"
    );
}

#[test]
fn only_named_hosts_are_added_or_reopened() {
    let network = build_network_without_vip(&[
        "lb",
        "worker-0",
        "worker-1",
        "worker-2.lab.example",
        "registry",
    ]);
    let base = "domains: [lab.example]\nhosts:\n- {name: worker-0, joinUntil: \
                2020-01-01T00:00:00Z}\n- {name: worker-1}";
    let import_hosts = |names: &[&str]| {
        run_import(
            &[&network],
            base,
            &[names, &["--policy", "policy.yaml", "--join-for", "1h"]].concat(),
        )
    };
    let output = import_hosts(&["Worker-2", "worker-1.lab.example"]);
    let hosts = &parse_policy(&output)["hosts"];
    let deadline = hosts[2]["joinUntil"].as_str().unwrap();
    let expected = json!([
        {"name": "worker-0", "joinUntil": "2020-01-01T00:00:00Z"},
        {"name": "worker-1", "addresses": ["192.0.2.22"], "joinUntil": deadline},
        {"name": "worker-2.lab.example", "addresses": ["192.0.2.23"], "joinUntil": deadline},
    ]);
    assert_eq!(*hosts, expected);
    let expected_notes = [
        "note: added 192.0.2.20 to reservedAddresses",
        "note: added 192.0.2.22 to host worker-1",
        &format!("note: set joinUntil of host worker-1 to {deadline}"),
        &format!("note: added host worker-2.lab.example, with joinUntil {deadline}"),
    ];
    assert_eq!(output.stderr.lines().collect::<Vec<_>>(), expected_notes);

    let output = import_hosts(&[]);
    let hosts = &parse_policy(&output)["hosts"];
    assert_eq!(
        [&hosts[0]["joinUntil"], &hosts[1]["joinUntil"]],
        [&json!("2020-01-01T00:00:00Z"), &Value::Null]
    );
    assert!(
        output
            .stderr
            .contains("added host registry, with joinUntil"),
        "{output:?}"
    );
    import_hosts(&["worker-9"])
        .assert_error(&["\"worker-9\" matches none", "worker-2.lab.example"]);
}

#[test]
fn the_case_of_keys_is_ignored_as_in_the_installer() {
    let unread_keys = "labels: {a: &x \"\\L\", A: &X 1}\n";
    for config in [INSTALL_CONFIG, AGENT_CONFIG] {
        let expected = import_files(&[config]);
        for variant in [
            config.to_lowercase(),
            config.to_uppercase(),
            format!("{unread_keys}{config}"),
        ] {
            assert_eq!(import_files(&[&variant]), expected, "{variant}");
        }
    }
}

#[test]
fn an_install_config_without_hosts_is_reported() {
    let config = "baseDomain: lab.example\nmetadata: {name: ocp}\nplatform:\n  none: {}\n";
    let output = run_import(&[config], "", &[]);
    assert_eq!(
        parse_policy(&output),
        json!({"domains": ["ocp.lab.example"]})
    );
    assert!(
        output.stderr.contains("0 lists no hosts") && output.stderr.contains("agent-config.yaml"),
        "{output:?}"
    );
    assert_eq!(run_import(&[config, LIBVIRT_NETWORK], "", &[]).stderr, "");
}

#[test]
fn an_import_keeps_the_base_policy_and_opens_only_new_hosts() {
    let base = "joinWindow: 3h\napproveServing: false\nlimits: {namePattern: \
                '[a-z0-9.-]+'}\ndomains: [other.example] # lab 2\nreservedAddresses: [192.0.2.5, \
                198.51.100.0/28]\nrenewal: {caConfigMap: a/b}\nhosts:\n- {name: 007, joinUntil: \
                2020-01-01T00:00:00Z}\n- {name: worker-0, addresses: [192.0.2.77]} # rack 1\n";
    let output = run_import(
        &[INSTALL_CONFIG],
        base,
        &["--policy", "policy.yaml", "--join-for", "1h"],
    );
    let mut policy = parse_policy(&output);
    let hosts = policy.as_object_mut().unwrap().remove("hosts").unwrap();
    let expected = json!({
        "joinWindow": "3h", "approveServing": false, "limits": {"namePattern": "[a-z0-9.-]+"},
        "renewal": {"caConfigMap": "a/b"}, "domains": ["other.example", "ocp.lab.example"],
        "reservedAddresses": ["192.0.2.5", "198.51.100.0/28", "2001:db8:1::5", "192.0.2.10"],
    });
    assert_eq!(policy, expected);
    assert_eq!(
        hosts[0],
        json!({"name": "007", "joinUntil": "2020-01-01T00:00:00Z"})
    );
    assert_eq!(
        hosts[1]["addresses"],
        json!(["192.0.2.77", "192.0.2.20", "2001:db8:1::20"])
    );
    for commented in ["# lab 2\ndomains:", "# rack 1\n  - name: \"worker-0\""] {
        assert!(output.stdout.contains(commented), "{output:?}");
    }
    assert!(hosts[1]["joinUntil"].is_null() && hosts[2]["joinUntil"].is_string());
    let repeated = run_import(
        &[INSTALL_CONFIG],
        &output.stdout,
        &["--policy", "policy.yaml", "--join-for", "9h"],
    );
    assert_eq!((repeated.stdout, &*repeated.stderr), (output.stdout, ""));
}

#[test]
fn an_imported_host_joins_only_with_join_for() {
    let directory = TempDir::new().unwrap();
    let policy = directory.path().join("policy.yaml");
    let csr = with_creation_time(build_client_csr("worker-0.ocp.lab.example"), minutes_ago(0));
    for (flags, expected) in [(&[][..], "hold"), (&["--join-for", "1h"], "approve")] {
        fs::write(&policy, run_import(&[INSTALL_CONFIG], "", flags).stdout).unwrap();
        let mut command = build_command(&["approve", "--from", "-", "-o", "json", "--policy"]);
        let output = CommandOutput::capture(command.arg(&policy), csr.to_string().as_bytes());
        assert_eq!(output.get_entry(csr.get_name())["verdict"], expected);
    }
}

#[test]
fn join_for_sets_the_deadline_of_an_export() {
    let node = build_node("worker-0", START, &["192.0.2.20", "fe80::1"]).to_string();
    let export = |flags: &[&str]| {
        let mut command = build_command(&["hosts", "--export", "--from", "-"]);
        parse_policy(&CommandOutput::capture(
            command.args(flags),
            node.as_bytes(),
        ))["hosts"][0]
            .clone()
    };
    assert_eq!(
        export(&[]),
        json!({"name": "worker-0", "addresses": ["192.0.2.20"], "joinUntil": "1970-01-01T00:00:00Z"})
    );
    let (before, host, after) = (
        minutes_ago(0),
        export(&["--join-for", "90m"]),
        Timestamp::now(),
    );
    let join_until: Timestamp = host["joinUntil"].as_str().unwrap().parse().unwrap();
    assert!(
        (before..=after).contains(&(join_until - SignedDuration::from_mins(90))),
        "{host}"
    );
    run_cli(&["hosts", "--join-for", "1h"]).assert_error(&["--import", "--export"]);
    run_cli(&["hosts", "--export", "--join-for", "3000000d"]).assert_error(&["--join-for", "9999"]);
}

#[test]
fn an_export_keeps_the_base_policy_and_changes_only_named_entries() {
    let directory = TempDir::new().unwrap();
    let entry = json!({"name": "worker-0", "addresses": ["192.0.2.77"], "requestor": "system:bootstrap:abcdef"});
    let base = json!({"approveClient": false, "domains": ["lab.example"], "hosts": [entry]});
    fs::write(directory.path().join("policy.yaml"), base.to_string()).unwrap();
    let nodes = json!([
        build_node("worker-0.lab.example", START, &["192.0.2.20"]),
        build_node("worker-1", START, &["192.0.2.21"]),
    ]);
    let export_nodes = |args: &[&str]| {
        let mut command = build_command(&[
            "hosts",
            "--export",
            "--from",
            "-",
            "--policy",
            "policy.yaml",
        ]);
        CommandOutput::capture(
            command.args(args).current_dir(&directory),
            nodes.to_string().as_bytes(),
        )
    };
    let output = export_nodes(&["--join-for", "1h"]);
    let policy = parse_policy(&output);
    let added = json!({"name": "worker-1", "addresses": ["192.0.2.21"], "joinUntil": policy["hosts"][1]["joinUntil"]});
    assert_eq!(policy, base.clone().with_field("hosts", [&entry, &added]));
    assert!(
        output.stderr.contains("note: added host worker-1"),
        "{output:?}"
    );

    let expected = base
        .with_field("hosts.0.names", ["worker-0.lab.example"])
        .with_field("hosts.0.addresses", ["192.0.2.77", "192.0.2.20"]);
    assert_eq!(parse_policy(&export_nodes(&["worker-0"])), expected);
}

#[test]
fn an_export_without_hosts_is_a_mapping() {
    for nodes in [vec![], vec![build_node("localhost", START, &[])]] {
        let mut command = build_command(&["hosts", "--export", "--from", "-"]);
        let output =
            CommandOutput::capture(&mut command, build_list(&nodes).to_string().as_bytes());
        assert!(parse_policy(&output).is_object(), "{output:?}");
    }
}

#[test]
fn errors_give_the_line_and_never_a_value() {
    for (original, replacement, expected) in [
        (
            "password: secret-password",
            "password: *secret-password",
            "line 13, column 21: invalid YAML",
        ),
        (
            "password: secret-password",
            "password: \"secret-password",
            "invalid YAML",
        ),
        (
            "username: admin",
            "secret-key: a\n          secret-key: b",
            "line 13, column 11: invalid YAML",
        ),
        (
            "name: openshift-worker-1",
            "name: worker-1\n          secret-password",
            "line 25: invalid field name",
        ),
        (
            "52:54:00:00:00:10",
            "secret-password",
            "line 14: invalid field bootMACAddress",
        ),
        (
            "state: absent",
            "state: absent.",
            "line 23: invalid field state",
        ),
        (
            "enabled: false",
            "enabled: never",
            "line 21: invalid field enabled",
        ),
        ("192.0.2.20", "secret-password", "line 18: invalid field ip"),
        (
            "apiVIPs: [192.0.2.5, \"2001:db8:1::5\"]",
            "apiVIPs: secret-token",
            "line 7, column 14: value of the wrong type",
        ),
    ] {
        run_import(&[&INSTALL_CONFIG.replace(original, replacement)], "", &[])
            .assert_error(&["0: ", expected]);
    }
    run_import(&[&LIBVIRT_NETWORK[..300]], "", &[]).assert_error(&["invalid XML"]);
    run_import(&[&LIBVIRT_NETWORK.replace("00:01:10", "zz")], "", &[])
        .assert_error(&["line 10: invalid field host/@mac"]);
    run_import(&[INSTALL_CONFIG], "", &["--policy", "policy.yaml"])
        .assert_error(&["policy.yaml is empty"]);
    run_import(&["<domain/>"], "", &[]).assert_error(&["virsh net-dumpxml"]);
    run_import(&["<network/>"], "", &[]).assert_error(&["found no host"]);
    let dhcpd_conf =
        "# leases\nhost worker-0 {\n  # rack 1\n  hardware ethernet 52:54:00:00:00:10;\n}\n";
    for other in ["", "kind: Node", "hosts: [{name: worker-0}]", dhcpd_conf] {
        let output = run_import(&[other], "", &[]);
        output.assert_error(&["expected install-config.yaml", "--policy"]);
        assert!(!output.stderr.contains("invalid YAML"), "{output:?}");
    }
}

#[test]
fn a_host_list_given_to_from_points_to_import() {
    let invalid = INSTALL_CONFIG.replace("secret-password", "*secret-password");
    for text in [INSTALL_CONFIG, AGENT_CONFIG, LIBVIRT_NETWORK, &invalid] {
        let output = CommandOutput::capture(
            &mut build_command(&["hosts", "--from", "-"]),
            text.as_bytes(),
        );
        output.assert_error(&["standard input", "hosts --import"]);
        assert!(!output.stderr.contains("secret-"), "{output:?}");
    }
}
