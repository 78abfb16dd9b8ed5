//! `hosts --import`, and `--join-for`.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{fixtures::*, harness::*};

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
  <dnsmasq:options><dnsmasq:option value='address=/.apps.ocp.lab.example/192.0.2.10'/></dnsmasq:options>
</network>
";

/// Runs `hosts --import` on `files`, named `0`, `1` and so on, with `policy.yaml` in the same directory.
fn run_import(files: &[&str], policy: &str, flags: &[&str]) -> CommandOutput {
    let directory = TempDir::new().unwrap();
    let mut command = build_command(&["hosts", "--import"]);
    for (index, text) in files.iter().enumerate() {
        fs::write(directory.path().join(index.to_string()), text).unwrap();
        command.arg(index.to_string());
    }
    fs::write(directory.path().join("policy.yaml"), policy).unwrap();
    let output = CommandOutput::capture(command.current_dir(&directory).args(flags), b"");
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
    assert_eq!(import_files(&[&format!("\u{feff}{}", INSTALL_CONFIG.replace('\n', "\r\n"))]), expected);
    let from_stdin = CommandOutput::capture(&mut build_command(&["hosts", "--import", "-"]), INSTALL_CONFIG.as_bytes());
    assert_eq!(parse_policy(&from_stdin), expected);
}

#[test]
fn agent_and_nodes_config_give_hosts_and_report_one_without_a_hostname() {
    let nodes_config = &AGENT_CONFIG[AGENT_CONFIG.find("hosts:").unwrap()..];
    let host =
        json!({"name": "worker-2", "addresses": ["192.0.2.22"], "macs": ["52:54:00:00:00:12", "52:54:00:00:01:12"]});
    for config in [AGENT_CONFIG, nodes_config] {
        let output = run_import(&[config], "", &[]);
        assert_eq!(parse_policy(&output), json!({"hosts": [host]}));
        assert!(output.stderr.contains("host with MAC address 52:54:00:00:00:11 is left out"), "{output:?}");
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
    for id in ["0:3:0:1:52:54:0:0:0:11", "00:01:00:01:aa:bb:cc:dd:52:54:00:00:00:11", "01:52:54:00:00:00:11"] {
        assert_eq!(import_files(&[&LIBVIRT_NETWORK.replace("0:3:0:1:52:54:0:0:0:11", id)]), expected, "{id}");
    }
}

#[test]
fn files_merge_by_name_or_mac_address() {
    let output = run_import(&[INSTALL_CONFIG, AGENT_CONFIG, LIBVIRT_NETWORK], "", &[]);
    let hosts = &parse_policy(&output)["hosts"];
    assert_eq!((hosts.as_array().unwrap().len(), &*output.stderr), (3, ""));
    assert_eq!(hosts[0]["macs"], json!(["52:54:00:00:00:10", "52:54:00:00:01:10"]));
    let expected = json!({
        "name": "openshift-worker-1", "names": ["worker-1"], "macs": ["52:54:00:00:00:11"],
        "addresses": ["192.0.2.121", "192.0.2.21", "2001:db8:1::21"],
    });
    assert_eq!(hosts[1], expected);
}

#[test]
fn two_hosts_of_one_file_never_merge() {
    let copied_mac = INSTALL_CONFIG.replace("00:00:11", "00:00:10");
    run_import(&[&copied_mac], "", &[]).assert_error(&["0: hosts worker-0 and openshift-worker-1", "MAC address"]);
    let swapped_mac = LIBVIRT_NETWORK.replace("00:01:10", "00:00:12").replace("worker-1'", "worker-2'");
    run_import(&[AGENT_CONFIG, &swapped_mac], "", &[])
        .assert_error(&["1: hosts worker-0.ocp.lab.example and worker-2"]);
}

#[test]
fn a_host_address_that_is_also_a_vip_stays_reserved() {
    let output = run_import(&[&LIBVIRT_NETWORK.replace("'192.0.2.5'", "'192.0.2.21'")], "", &[]);
    assert_eq!(parse_policy(&output)["reservedAddresses"][0], "192.0.2.21");
    assert!(output.stderr.contains("192.0.2.21 of host worker-1 is also in reservedAddresses"), "{output:?}");
}

#[test]
fn an_import_keeps_the_base_policy_and_opens_only_imported_hosts() {
    let base = "joinWindow: 3h\napproveServing: false\nlimits: {namePattern: '[a-z0-9.-]+'}\ndomains: [other.example] # lab 2\n\
                reservedAddresses: [192.0.2.5, 198.51.100.0/28]\nrenewal: {caConfigMap: a/b}\nhosts:\n\
                - {name: 007, joinUntil: 2020-01-01T00:00:00Z}\n- {name: worker-0, addresses: [192.0.2.77]} # rack 1\n";
    let output = run_import(&[INSTALL_CONFIG], base, &["--policy", "policy.yaml", "--join-for", "1h"]);
    let mut policy = parse_policy(&output);
    let hosts = policy.as_object_mut().unwrap().remove("hosts").unwrap();
    let expected = json!({
        "joinWindow": "3h", "approveServing": false, "limits": {"namePattern": "[a-z0-9.-]+"},
        "renewal": {"caConfigMap": "a/b"}, "domains": ["other.example", "ocp.lab.example"],
        "reservedAddresses": ["192.0.2.5", "198.51.100.0/28", "2001:db8:1::5", "192.0.2.10"],
    });
    assert_eq!(policy, expected);
    assert_eq!(hosts[0], json!({"name": "007", "joinUntil": "2020-01-01T00:00:00Z"}));
    assert_eq!(hosts[1]["addresses"], json!(["192.0.2.77", "192.0.2.20", "2001:db8:1::20"]));
    for commented in ["# lab 2\ndomains:", "# rack 1\n  - name: \"worker-0\""] {
        assert!(output.stdout.contains(commented), "{output:?}");
    }
    assert!(hosts[1]["joinUntil"].is_string() && hosts[2]["joinUntil"].is_string());
    assert_eq!(run_import(&[INSTALL_CONFIG], &output.stdout, &["--policy", "policy.yaml"]), output);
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
        parse_policy(&CommandOutput::capture(command.args(flags), node.as_bytes()))["hosts"][0].clone()
    };
    assert_eq!(
        export(&[]),
        json!({"name": "worker-0", "addresses": ["192.0.2.20"], "joinUntil": "1970-01-01T00:00:00Z"})
    );
    let (before, host, after) = (minutes_ago(0), export(&["--join-for", "90m"]), Timestamp::now());
    let join_until: Timestamp = host["joinUntil"].as_str().unwrap().parse().unwrap();
    assert!((before..=after).contains(&(join_until - SignedDuration::from_mins(90))), "{host}");
    run_cli(&["hosts", "--join-for", "1h"]).assert_error(&["--import", "--export"]);
    run_cli(&["hosts", "--export", "--join-for", "3000000d"]).assert_error(&["--join-for", "9999"]);
}

#[test]
fn errors_give_the_line_and_never_a_value() {
    for (original, replacement, expected) in [
        ("password: secret-password", "password: *secret-password", "line 13, column 21: invalid YAML"),
        ("password: secret-password", "password: \"secret-password", "invalid YAML"),
        ("username: admin", "secret-key: a\n          secret-key: b", "line 13, column 11: invalid YAML"),
        ("name: openshift-worker-1", "name: worker-1\n          secret-password", "line 25: invalid field name"),
        ("52:54:00:00:00:10", "secret-password", "line 14: invalid field bootMACAddress"),
        ("state: absent", "state: absent.", "line 23: invalid field state"),
        ("enabled: false", "enabled: never", "line 21: invalid field enabled"),
        ("192.0.2.20", "secret-password", "line 18: invalid field ip"),
        (
            "apiVIPs: [192.0.2.5, \"2001:db8:1::5\"]",
            "apiVIPs: secret-token",
            "line 7, column 14: value of the wrong type",
        ),
    ] {
        run_import(&[&INSTALL_CONFIG.replace(original, replacement)], "", &[]).assert_error(&["0: ", expected]);
    }
    run_import(&[&LIBVIRT_NETWORK[..300]], "", &[]).assert_error(&["invalid XML"]);
    run_import(&[&LIBVIRT_NETWORK.replace("00:01:10", "zz")], "", &[])
        .assert_error(&["line 10: invalid field host/@mac"]);
    run_import(&[INSTALL_CONFIG], "", &["--policy", "policy.yaml"]).assert_error(&["policy.yaml is empty"]);
    run_import(&["<domain/>"], "", &[]).assert_error(&["virsh net-dumpxml"]);
    run_import(&["<network/>"], "", &[]).assert_error(&["found no host"]);
    for other in ["", "kind: Node", "hosts: [{name: worker-0}]"] {
        run_import(&[other], "", &[]).assert_error(&["expected install-config.yaml", "--policy"]);
    }
}

#[test]
fn a_host_list_given_to_from_points_to_import() {
    let invalid = INSTALL_CONFIG.replace("secret-password", "*secret-password");
    for text in [INSTALL_CONFIG, AGENT_CONFIG, LIBVIRT_NETWORK, &invalid] {
        let output = CommandOutput::capture(&mut build_command(&["hosts", "--from", "-"]), text.as_bytes());
        output.assert_error(&["standard input", "hosts --import"]);
        assert!(!output.stderr.contains("secret-"), "{output:?}");
    }
}
