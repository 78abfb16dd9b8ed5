//! Kubeconfigs that cannot be used, and the secrets in them.

use std::{
    io::{Read, Write},
    net::TcpListener,
};

use serde_json::{Value, json};

use crate::harness::*;

fn run_with_kubeconfig(cluster: &Value, user: &Value) -> CommandOutput {
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": user}],
    });
    CommandOutput::capture(
        &mut build_command(&["hosts", "--kubeconfig", "/dev/stdin"]),
        kubeconfig.to_string().as_bytes(),
    )
}

#[test]
fn an_unusable_kubeconfig_names_the_cause_and_no_secret() {
    let address = format!("127.0.0.1:{}", find_free_port());
    let server = format!("http://{address}");
    let ca = data_encoding::BASE64.encode(rcgen::generate_simple_self_signed([]).unwrap().cert.pem().as_bytes());
    let plugin = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "command": "/bin/sh", "args": ["-c", "echo SECRET; echo session expired >&2; exit 3"],
    }});
    for (cluster, user, cause) in [
        (
            json!({"server": server, "proxy-url": format!("socks4://a:SECRET@{address}")}),
            json!({}),
            "unsupported proxy",
        ),
        (json!({"server": format!("http://a:SECRET@{address}")}), json!({}), "user name in its URL"),
        (json!({"server": server}), plugin, "session expired"),
        (
            json!({"server": server, "certificate-authority-data": ca, "insecure-skip-tls-verify": true}),
            json!({}),
            "sets both",
        ),
    ] {
        let output = run_with_kubeconfig(&cluster, &user);
        output.assert_error(&[cause]);
        assert!(!output.stderr.contains("SECRET"), "{output:?}");
    }
}

#[test]
fn a_socks_proxy_gets_the_password_in_its_url_and_no_error_shows_it() {
    const EXPECTED_LOGIN: &[u8] = b"\x01\x04user\x07SECRET@";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_url = format!("socks5://user:SECRET%40@{}", listener.local_addr().unwrap());
    // RFC 1929: it selects password authentication, and rejects the login.
    let proxy = std::thread::spawn(move || {
        let (mut stream, mut login) = (listener.accept().unwrap().0, [0; EXPECTED_LOGIN.len()]);
        stream.read_exact(&mut [0; 3]).and_then(|()| stream.write_all(b"\x05\x02")).unwrap();
        stream.read_exact(&mut login).and_then(|()| stream.write_all(b"\x01\x01")).unwrap();
        login
    });
    let server = format!("http://127.0.0.1:{}", find_free_port());
    let output = run_with_kubeconfig(&json!({"server": server, "proxy-url": proxy_url}), &json!({}));
    assert_eq!(proxy.join().unwrap(), EXPECTED_LOGIN);
    output.assert_error(&["cannot reach the API server"]);
    assert!(!output.stderr.contains("SECRET"), "{output:?}");
}

#[test]
fn a_failing_exec_plugin_runs_once() {
    let (counter, url) = (tempfile::NamedTempFile::new().unwrap(), format!("http://127.0.0.1:{}", find_free_port()));
    let plugin = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "command": "/bin/sh", "args": ["-c", "echo run >> $0; exit 1", counter.path()],
    }});
    run_with_kubeconfig(&json!({"server": url, "proxy-url": url}), &plugin).assert_error(&["exec credential plugin"]);
    assert_eq!(std::fs::read_to_string(counter).unwrap(), "run\n");
}
