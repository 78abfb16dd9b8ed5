//! Kubeconfigs that kubectl accepts, those that cannot be used, and the secrets in them.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::Path,
    sync::mpsc,
};

use serde_json::{Value, json};

use crate::harness::*;

fn build_kubeconfig(cluster: &Value, user: &Value) -> Value {
    json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": user}],
    })
}

fn run_with_kubeconfig(cluster: &Value, user: &Value) -> CommandOutput {
    let kubeconfig = build_kubeconfig(cluster, user).to_string();
    CommandOutput::capture(
        &mut build_command(&["hosts", "--kubeconfig", "/dev/stdin"]),
        kubeconfig.as_bytes(),
    )
}

/// The `Authorization` header of the first request with `KUBECONFIG=first:second`. `first` has an
/// empty `current-context`, and `second` has `user`, whose files are in `directory`.
fn capture_authorization(directory: &Path, user: &Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let cluster = json!({"server": server, "certificate-authority": ""});
    let [first, second] = ["first", "second"].map(|name| directory.join(name));
    fs::write(
        &first,
        json!({"current-context": "", "clusters": null}).to_string(),
    )
    .unwrap();
    fs::write(&second, build_kubeconfig(&cluster, user).to_string()).unwrap();
    let mut command = build_command(&["history"]);
    command.env("KUBECONFIG", std::env::join_paths([first, second]).unwrap());
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let headers = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let authorization =
                headers.filter_map(|line| line.strip_prefix("authorization: ").map(String::from));
            _ = sender.send(authorization.collect::<String>());
            _ = stream.write_all(
                b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close\r\n\r\n",
            );
        }
    });
    let output = CommandOutput::capture(&mut command, b"");
    receiver
        .try_recv()
        .unwrap_or_else(|_| panic!("no request: {output:?}"))
}

#[test]
fn empty_fields_are_absent_and_a_token_file_is_trimmed() {
    let directory = tempfile::TempDir::new().unwrap();
    for (name, content) in [
        ("plain", "from-file"),
        ("lf", "from-file\n"),
        ("crlf", "from-file\r\n"),
    ] {
        fs::write(directory.path().join(name), content).unwrap();
    }
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "from-plugin"}});
    let plugin = json!({
        "apiVersion": version, "interactiveMode": "Never", "command": "/bin/echo", "args": [credential.to_string()],
    });
    let empty_fields = json!({
        "token": "inline", "tokenFile": "", "username": "", "password": "", "as": "",
        "client-certificate": "", "client-key": "", "client-certificate-data": "", "client-key-data": "",
    });
    for (user, expected_token) in [
        (json!({"tokenFile": "lf"}), "from-file"),
        (json!({"tokenFile": "crlf", "token": "inline"}), "from-file"),
        (
            json!({"tokenFile": "plain", "token": "inline"}),
            "from-file",
        ),
        (json!({"tokenFile": "missing", "token": "inline"}), "inline"),
        (json!({"token": "", "exec": plugin}), "from-plugin"),
        (empty_fields, "inline"),
    ] {
        assert_eq!(
            capture_authorization(directory.path(), &user),
            format!("Bearer {expected_token}"),
            "{user}"
        );
    }
}

#[test]
fn an_unusable_kubeconfig_names_the_cause_and_no_secret() {
    let address = format!("127.0.0.1:{}", find_free_port());
    let server = format!("http://{address}");
    let ca = data_encoding::BASE64.encode(
        rcgen::generate_simple_self_signed([])
            .unwrap()
            .cert
            .pem()
            .as_bytes(),
    );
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
        (
            json!({"server": format!("http://a:SECRET@{address}")}),
            json!({}),
            "user name in its URL",
        ),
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
        stream
            .read_exact(&mut [0; 3])
            .and_then(|()| stream.write_all(b"\x05\x02"))
            .unwrap();
        stream
            .read_exact(&mut login)
            .and_then(|()| stream.write_all(b"\x01\x01"))
            .unwrap();
        login
    });
    let server = format!("http://127.0.0.1:{}", find_free_port());
    let output = run_with_kubeconfig(
        &json!({"server": server, "proxy-url": proxy_url}),
        &json!({}),
    );
    assert_eq!(proxy.join().unwrap(), EXPECTED_LOGIN);
    output.assert_error(&["cannot reach the API server"]);
    assert!(!output.stderr.contains("SECRET"), "{output:?}");
}

#[test]
fn a_failing_exec_plugin_runs_once() {
    let (counter, url) = (
        tempfile::NamedTempFile::new().unwrap(),
        format!("http://127.0.0.1:{}", find_free_port()),
    );
    let plugin = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "command": "/bin/sh", "args": ["-c", "echo run >> $0; exit 1", counter.path()],
    }});
    run_with_kubeconfig(&json!({"server": url, "proxy-url": url}), &plugin)
        .assert_error(&["exec credential plugin"]);
    assert_eq!(std::fs::read_to_string(counter).unwrap(), "run\n");
}
