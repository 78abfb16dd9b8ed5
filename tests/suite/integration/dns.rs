//! DNS lookups, against scripted servers and against a real dnsmasq that is set up as libvirt does
//! it.

use std::{net::UdpSocket, process::Command, thread, time::Duration};

use fixtures::*;

use crate::harness::*;

#[test]
#[ignore = "needs an API server and dnsmasq"]
fn dns_names_a_host_inspected_as_localhost_and_gives_its_ipv6_address() {
    let (cluster, name) = (TestCluster::start_openshift(), "rack-7.dhcp.example");
    let host = HostFixture {
        fqdn: name.into(),
        ..HostFixture::new_recent(0)
            .without_v6()
            .with_hostname("localhost.localdomain")
    };
    cluster.create_objects(host.build_ipi_objects());
    let (port, records) = (
        find_free_port(),
        cluster.write_file(
            "hosts",
            format!("{} {name}\n192.0.2.99 lure.dhcp.example\n", host.v4),
        ),
    );
    let server = ["--dns-server", &format!("127.0.0.1:{port}")];
    let controller = cluster.start_controller(&server);
    let [client, lure] = [
        host.build_client_csr(),
        build_client_csr("lure.dhcp.example"),
    ]
    .map(|csr| cluster.submit_csr(csr));
    controller.wait_for_hold(&client, "NoMatchingHost,DnsNoAnswer");

    let mut dnsmasq = Command::new("dnsmasq");
    dnsmasq.args([
        "--no-daemon",
        "--conf-file=/dev/null",
        "--no-resolv",
        "--no-hosts",
        "--log-queries",
        "--domain-needed",
    ]);
    dnsmasq.args([
        "--bind-interfaces",
        "--listen-address=127.0.0.1",
        "--local=/example/",
        "--expand-hosts",
    ]);
    dnsmasq.args([format!("--port={port}"), format!("--addn-hosts={records}")]);
    let dnsmasq = Process::start(dnsmasq);
    cluster.wait_for_approval(&client);
    controller.wait_for_hold(&lure, "NoMatchingHost,DnsNoSuchName");

    cluster.create_objects([host.build_node()]);
    let serving = cluster.submit_csr(host.build_serving_csr());
    controller.wait_for_hold(&serving, "AddressNotInInventory,DnsNoSuchName");
    cluster.write_file("hosts", format!("{} {name}\n{} {name}\n", host.v4, host.v6));
    dnsmasq.send_signal("HUP");
    cluster.wait_for_approval(&serving);

    let dump = cluster.write_file(
        "dump.json",
        build_list(&[host.build_ipi_objects(), vec![host.build_serving_csr()]].concat())
            .to_string(),
    );
    assert!(
        run_cli(&[&["explain", &serving, "--from", &dump], &server[..]].concat())
            .stdout
            .contains("DNS AAAA of rack-7.dhcp.example")
    );
    assert_eq!(
        cluster
            .run_cli(&[&["hosts", "-o", "json"], &server[..]].concat())
            .parse_json()["hosts"][0]["node"],
        name
    );
    assert!(
        !dnsmasq.read_log().contains("lure"),
        "{}",
        dnsmasq.read_log()
    );
}

/// How a scripted server answers every query.
#[derive(Clone, Copy)]
enum Reply {
    /// The PTR record `NAME.example`, or the A record 192.0.2.20.
    Records(&'static str),
    /// Like `Records`, after a delay that lets another server answer first.
    SlowRecords(&'static str),
    ResponseCode(u8),
}

const SERVFAIL: Reply = Reply::ResponseCode(2);
const NXDOMAIN: Reply = Reply::ResponseCode(3);
const REFUSED: Reply = Reply::ResponseCode(5);

/// Serves UDP on loopback until the test process ends, and returns the address.
fn start_dns_server(reply: Reply) -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let mut query = [0; 1500];
        while let Ok((_, peer)) = socket.recv_from(&mut query) {
            // RFC 1035: a 12-byte header, then the name, its type and its class.
            let name_end = 12 + query[12..].iter().position(|byte| *byte == 0).unwrap();
            let (mut response, record_type) = (query[..name_end + 5].to_vec(), query[name_end + 2]);
            response[2..12].copy_from_slice(&[0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0]);
            match reply {
                Reply::ResponseCode(code) => response[3] |= code,
                Reply::Records(label) | Reply::SlowRecords(label) => {
                    let ptr_name = [
                        &[u8::try_from(label.len()).unwrap()],
                        label.as_bytes(),
                        b"\x07example\0",
                    ]
                    .concat();
                    let data = if record_type == 1 {
                        vec![192, 0, 2, 20]
                    } else {
                        ptr_name
                    };
                    response[7] = 1;
                    response.extend([
                        0xc0,
                        12,
                        0,
                        record_type,
                        0,
                        1,
                        0,
                        0,
                        0,
                        0,
                        0,
                        u8::try_from(data.len()).unwrap(),
                    ]);
                    response.extend(data);
                }
            }
            if matches!(reply, Reply::SlowRecords(_)) {
                thread::sleep(Duration::from_millis(50));
            }
            socket.send_to(&response, peer).unwrap();
        }
    });
    address
}

/// The reason codes of a client CSR for `node`, in a cluster with one host and one unmatched Node.
fn list_reason_codes(replies: &[Reply], node: &str) -> Vec<String> {
    let csr = build_client_csr(node);
    let mut objects = HostFixture::new(0).without_v6().build_ipi_objects();
    objects.extend([csr.clone(), build_node("unmatched", after_minutes(5), &[])]);
    let mut command = build_command(&["approve", "--from", "-", "-o", "json"]);
    command.args(
        replies
            .iter()
            .map(|reply| format!("--dns-server={}", start_dns_server(*reply))),
    );
    let entry = CommandOutput::capture(&mut command, build_list(&objects).to_string().as_bytes())
        .get_entry(csr.get_name());
    entry["reasons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|reason| reason["code"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn dns_servers_are_queried_in_order_until_one_has_a_record() {
    let (first, second) = (Reply::SlowRecords("first"), Reply::Records("second"));
    for replies in [
        [first, NXDOMAIN],
        [first, second],
        [NXDOMAIN, first],
        [REFUSED, first],
        [SERVFAIL, first],
    ] {
        assert_eq!(list_reason_codes(&replies, "first.example"), [""; 0]);
    }
    assert_eq!(
        list_reason_codes(&[first, second], "second.example"),
        ["NoMatchingHost", "DnsNoSuchName"]
    );
}

#[test]
fn a_refused_ptr_query_has_no_name_but_a_failed_one_holds() {
    assert_eq!(list_reason_codes(&[REFUSED, REFUSED], "worker-0"), [""; 0]);
    assert_eq!(
        list_reason_codes(&[REFUSED], "other.example"),
        ["NoMatchingHost", "DnsNoSuchName"]
    );
    assert_eq!(
        list_reason_codes(&[REFUSED, SERVFAIL], "worker-0"),
        ["DnsNoAnswer"]
    );
}
