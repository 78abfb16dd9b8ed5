//! The approver connects as kubectl does, and recovers from rotated credentials and throttling.

use std::{fs, process::Command};

use fixtures::*;
use serde_json::{Value, json};

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn connections_work_as_with_kubectl() {
    TestCluster::start_openshift().run_cases(&[
        kubeconfigs_are_merged_and_the_binary_works_as_a_plugin,
        a_server_without_a_scheme_means_https,
        a_p521_ca_is_named_in_the_error_unless_the_bundle_has_another,
        proxy_settings_select_the_same_route_as_with_kubectl,
        the_controller_watches_and_approves_through_a_proxy,
        a_replaced_kubeconfig_or_token_file_is_reloaded,
        throttled_calls_wait_for_retry_after_and_a_watch_is_not_relisted,
    ]);
}

/// Writes a kubeconfig with the shipped permissions, in which `edit` has changed something.
fn write_edited_kubeconfig(cluster: &TestCluster, edit: impl FnOnce(Value) -> Value) -> String {
    let path = cluster.create_approver_kubeconfig();
    fs::write(
        &path,
        edit(serde_json::from_slice(&fs::read(&path).unwrap()).unwrap()).to_string(),
    )
    .unwrap();
    path
}

fn kubeconfigs_are_merged_and_the_binary_works_as_a_plugin(cluster: &TestCluster) {
    let unreachable = json!({
        "current-context": "unreachable",
        "contexts": [{"name": "unreachable", "context": {"cluster": "unreachable", "user": "lab"}}],
        "clusters": [{"name": "unreachable", "cluster": {"server": format!("https://127.0.0.1:{}", find_free_port())}}],
    });
    let unreachable = cluster.write_file("unreachable", unreachable.to_string());
    let files = format!(
        "/nonexistent:{unreachable}:{}",
        cluster.create_approver_kubeconfig()
    );
    let run_hosts = |args: &[&str]| {
        CommandOutput::capture(
            build_command(&[&["hosts"], args].concat()).env("KUBECONFIG", &files),
            b"",
        )
    };
    run_hosts(&[]).assert_error(&["cannot reach the API server at https://127.0.0.1:"]);
    assert_eq!(run_hosts(&["--context", "lab"]).code, 0);
    run_hosts(&["--context", "none"]).assert_error(&["none"]);

    std::os::unix::fs::symlink(BINARY, cluster.get_path("kubectl-metal_csr_approver")).unwrap();
    assert!(
        cluster
            .run_shell("PATH=$HOME:$PATH kubectl metal-csr-approver hosts")
            .stdout
            .contains(DOMAIN)
    );
}

fn a_server_without_a_scheme_means_https(cluster: &TestCluster) {
    let server = cluster.url.trim_start_matches("https://");
    let kubeconfig = write_edited_kubeconfig(cluster, |config| {
        config.with_field("clusters.0.cluster.server", server)
    });
    let output = run_cli(&["hosts", "--kubeconfig", &kubeconfig]);
    assert!(
        output.code == 0 && output.stdout.contains(DOMAIN),
        "{output:?}"
    );
}

fn a_p521_ca_is_named_in_the_error_unless_the_bundle_has_another(cluster: &TestCluster) {
    let run_hosts = |bundle: &str| {
        let path = cluster.write_file("bundle.crt", bundle);
        let edit =
            |config: Value| config.with_field("clusters.0.cluster.certificate-authority", path);
        run_cli(&[
            "hosts",
            "--kubeconfig",
            &write_edited_kubeconfig(cluster, edit),
        ])
    };
    let p521_ca = include_str!("connections/p-521-ca.crt");
    run_hosts(p521_ca).assert_error(&["P-521"]);
    assert_eq!(
        run_hosts(&(p521_ca.to_owned() + &fs::read_to_string(cluster.get_path("ca.crt")).unwrap()))
            .code,
        0
    );
}

/// A kubeconfig that names the cluster's server `host`.
fn write_proxied_kubeconfig(cluster: &TestCluster, host: &str, proxy_url: Option<&str>) -> String {
    write_edited_kubeconfig(cluster, |config| {
        let config = config.with_field(
            "clusters.0.cluster.server",
            cluster.url.replace("127.0.0.1", host),
        );
        config.with_field("clusters.0.cluster.proxy-url", proxy_url)
    })
}

fn proxy_settings_select_the_same_route_as_with_kubectl(cluster: &TestCluster) {
    let proxy = Tunnel::start_connect_proxy(cluster);
    let (address, closed_url) = (
        proxy.address.to_string(),
        format!("http://127.0.0.1:{}", find_free_port()),
    );
    let (url, url_with_password) = (
        format!("http://{address}"),
        format!("http://user:p%40ss@{address}"),
    );
    // 0.0.0.0 is no loopback address, but a direct connection to it reaches this machine.
    for (host, https_proxy, no_proxy, proxy_url, expected_proxied) in [
        (API_HOSTNAME, &url, "", None, true),
        (API_HOSTNAME, &address, "other.invalid,", None, true),
        (API_HOSTNAME, &url_with_password, "", None, true),
        (API_HOSTNAME, &closed_url, "*", Some(&*url), true),
        ("0.0.0.0", &url, "192.0.2.0/24", None, true),
        ("0.0.0.0", &url, "other.invalid, 0.0.0.0/8", None, false),
        ("127.0.0.1", &url, "", None, false),
        ("127.0.0.1", &closed_url, "", Some(&*url), true),
    ] {
        let kubeconfig = write_proxied_kubeconfig(cluster, host, proxy_url);
        let mut kubectl = Command::new("kubectl");
        kubectl
            .env("HOME", cluster.directory.path())
            .env_remove("no_proxy")
            .args(["get", "--raw", "/version"]);
        for mut command in [kubectl, build_command(&["hosts"])] {
            command
                .env("KUBECONFIG", &kubeconfig)
                .env("HTTPS_PROXY", https_proxy)
                .env("NO_PROXY", no_proxy);
            let (output, requests) = (
                CommandOutput::capture(&mut command, b""),
                proxy.take_connect_requests(),
            );
            assert_eq!(
                (output.code, !requests.is_empty()),
                (0, expected_proxied),
                "{command:?}: {output:?}"
            );
            for request in requests {
                assert!(
                    request.starts_with(&format!("CONNECT {host}:")),
                    "{request}"
                );
                let has_password = request.contains(&data_encoding::BASE64.encode(b"user:p@ss"));
                assert_eq!(
                    has_password,
                    *https_proxy == url_with_password,
                    "{command:?}: {request}"
                );
            }
        }
    }
}

fn the_controller_watches_and_approves_through_a_proxy(cluster: &TestCluster) {
    let (host, proxy) = (
        HostFixture::new_recent(0),
        Tunnel::start_connect_proxy(cluster),
    );
    let kubeconfig = write_proxied_kubeconfig(
        cluster,
        API_HOSTNAME,
        Some(&format!("http://{}", proxy.address)),
    );
    let _controller = Controller::start(&kubeconfig, &["--leader-elect"]);
    cluster.create_objects(host.build_ipi_objects());
    cluster.wait_for_approval(&cluster.submit_csr(host.build_client_csr()));
}

fn a_replaced_kubeconfig_or_token_file_is_reloaded(cluster: &TestCluster) {
    const FAILED_APPROVALS: &str = r#"api_errors_total{verb="patch"}"#;
    let host = HostFixture::new_recent(0);
    // Deleting the Secret revokes the token that is bound to it.
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token", "namespace": SERVICE_ACCOUNT}});
    cluster.create_objects([host.build_ipi_objects(), vec![secret.clone()]].concat());
    let token_path =
        format!("/api/v1/namespaces/{SERVICE_ACCOUNT}/serviceaccounts/{SERVICE_ACCOUNT}/token");
    let request = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "token"}}});
    let old_token = cluster.api.send("POST", &token_path, &request)["status"]["token"]
        .as_str()
        .unwrap()
        .to_owned();
    let token_file = cluster.write_file("token", &old_token);
    let kubeconfigs = [
        cluster.write_kubeconfig("rotated", &cluster.url, &old_token),
        write_edited_kubeconfig(cluster, |config| {
            config.with_field("users.0.user", json!({"tokenFile": token_file}))
        }),
    ];
    let controllers = kubeconfigs.map(|kubeconfig| Controller::start(&kubeconfig, &[]));
    cluster.api.delete(&secret);
    let old_client = Api::new(
        &cluster.url,
        Some((&cluster.get_path("ca.crt"), &old_token)),
    );
    wait_until("the token is rejected", || {
        old_client.call("GET", CSR_PATH, &Value::Null).0 == 401
    });

    let new_token = cluster.create_token(SERVICE_ACCOUNT, SERVICE_ACCOUNT);
    let replacements: [&dyn Fn() -> String; 2] = [
        &|| cluster.write_kubeconfig("rotated", &cluster.url, &new_token),
        &|| cluster.write_file("token", &new_token),
    ];
    for (controller, replace_credentials) in controllers.into_iter().zip(replacements) {
        let csr_name = cluster.submit_csr(build_serving_csr(&host.fqdn, &[&host.v4]));
        controller.process.wait_for_log("credentials");
        assert!(!cluster.is_approved(&csr_name));
        let failure_count = controller.read_metric(FAILED_APPROVALS);
        replace_credentials();
        cluster.wait_for_approval(&csr_name);
        // kube alone reads a token file again after a minute, which is ten or more retries.
        assert!(controller.read_metric(FAILED_APPROVALS) - failure_count < 8);
        assert!(!controller.process.read_log().contains(&old_token));
    }
}

/// Asserts that the calls with `prefix` were a throttled one and, `RETRY_AFTER` or more later, its
/// retry.
#[track_caller]
fn assert_retry_was_delayed(proxy: &Proxy, prefix: &str) {
    let calls = proxy.lock_faults().call_intervals.clone();
    let intervals: Vec<_> = calls
        .iter()
        .filter(|(call, _)| call.starts_with(prefix))
        .map(|(_, time)| time)
        .collect();
    let delay = intervals[1].start - intervals[0].end;
    assert!(delay >= RETRY_AFTER, "{prefix} was retried after {delay:?}");
}

fn throttled_calls_wait_for_retry_after_and_a_watch_is_not_relisted(cluster: &TestCluster) {
    let [first_host, second_host] = [0, 1].map(HostFixture::new_recent);
    cluster.create_objects(
        [
            first_host.build_ipi_objects(),
            second_host.build_ipi_objects(),
        ]
        .concat(),
    );
    let (proxy, csr_name) = (
        Proxy::new(cluster),
        cluster.submit_csr(first_host.build_client_csr()),
    );
    let throttled_calls = [NODE_LIST_CALL, CLAIM_CALL, APPROVAL_CALL];
    proxy.lock_faults().throttled.extend(throttled_calls);
    assert_eq!(
        run_cli(&[
            "approve",
            "--controller=none",
            "--kubeconfig",
            &proxy.kubeconfig
        ])
        .code,
        0
    );
    assert!(cluster.is_approved(&csr_name));
    throttled_calls
        .into_iter()
        .for_each(|call| assert_retry_was_delayed(&proxy, call));

    let throttled_calls = [NODE_WATCH_CALL, APPROVAL_CALL];
    *proxy.lock_faults() = Faults {
        throttled: throttled_calls.into(),
        ..Faults::default()
    };
    let controller = Controller::start(&proxy.kubeconfig, &[]);
    controller.wait_for_decision(&cluster.submit_csr(second_host.build_serving_csr()));
    throttled_calls
        .into_iter()
        .for_each(|call| assert_retry_was_delayed(&proxy, call));
    assert_eq!(proxy.count_calls(NODE_LIST_CALL), 1);
}
