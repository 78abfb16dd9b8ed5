//! `credentials create` and `credentials revoke`.

use std::fs;

use serde_json::{Value, json};

use crate::{fixtures::*, harness::*};

const CREDENTIAL_NAMESPACE: &str = "kube-metal-csr-approver-hosts";

#[test]
#[ignore = "needs an API server"]
fn a_credential_can_only_submit_requests_and_a_revoked_one_leaves_its_host_closed() {
    let cluster = TestCluster::start_openshift();
    let _manager = cluster.start_signer(&[
        "--controllers=serviceaccount-token-controller,certificatesigningrequest-approving-controller",
        "--service-account-private-key-file=server.key",
    ]);
    let hosts = [0, 1].map(HostFixture::new_recent);
    cluster.create_objects(hosts.iter().flat_map(HostFixture::build_ipi_objects));
    let (kubeconfig, policy) =
        (cluster.get_admin_kubeconfig(), cluster.write_file("policy.yaml", "hosts: [{name: listed}]"));
    let run_credentials = |args: &[&str]| {
        run_cli(&[&["credentials"], args, &["--kubeconfig", &kubeconfig, "--policy", &policy]].concat())
    };
    let directory = cluster.get_path("credentials");
    let run_create = |args: &[&str]| {
        run_credentials(
            &[&["create", "--server", &cluster.url, "--output-directory", directory.to_str().unwrap()], args].concat(),
        )
    };
    let host_directory = directory.join(NAMESPACE).join("metal-0");
    let read_token = || fs::read_to_string(host_directory.join("host-token")).unwrap();
    let get_requestor = || {
        cluster.api.get(&get_object_path(&hosts[0].build_host()))["metadata"]["annotations"]["metal-csr-approver/requestor"].clone()
    };
    let run_kubectl = |line: &str| cluster.run_kubectl(&line.split(' ').collect::<Vec<_>>());

    // A dry run and each refusal write nothing.
    let dry_run = run_create(&["--all", "--dry-run"]);
    assert!(dry_run.code == 0 && dry_run.stdout.matches("would write").count() == 3, "{dry_run:?}");
    run_create(&["worker-0", "unknown"]).assert_error(&["\"unknown\" matches no host"]);
    run_kubectl(
        "create clusterrolebinding auto --group system:serviceaccounts --clusterrole system:certificates.k8s.io:certificatesigningrequests:nodeclient",
    );
    let auto_approval = "create csr --subresource nodeclient --as system:serviceaccount:any:any";
    cluster.wait_for_permission(auto_approval, true);
    run_create(&["worker-0"]).assert_error(&["kube-controller-manager would approve", "auto"]);
    run_kubectl("delete clusterrolebinding auto");
    cluster.wait_for_permission(auto_approval, false);
    run_kubectl(&format!("annotate -n {NAMESPACE} baremetalhosts metal-1 metal-csr-approver/requestor=other"));
    run_create(&["--all"]).assert_error(&["metal-1 already declares the requestor \"other\""]);
    run_kubectl(&format!("annotate -n {NAMESPACE} baremetalhosts metal-1 metal-csr-approver/requestor-"));
    assert!(cluster.api.try_get(&format!("/api/v1/namespaces/{CREDENTIAL_NAMESPACE}")).is_none());
    cluster.create_namespace(CREDENTIAL_NAMESPACE);
    run_kubectl(&format!("create rolebinding owner -n {CREDENTIAL_NAMESPACE} --clusterrole admin --user someone"));
    run_create(&["worker-0"]).assert_error(&["RoleBinding owner"]);
    run_kubectl(&format!("delete rolebinding owner -n {CREDENTIAL_NAMESPACE}"));
    run_create(&["worker-0"]).assert_error(&["was not created by this command"]);
    let namespace_path = format!("/api/v1/namespaces/{CREDENTIAL_NAMESPACE}");
    let terminating = cluster.api.send("DELETE", &namespace_path, &Value::Null);
    cluster.api.send(
        "PUT",
        &format!("{namespace_path}/finalize"),
        &terminating.with_field("spec", serde_json::json!({})),
    );
    assert!(!directory.exists() && get_requestor().is_null());

    let created = run_create(&["--all"]);
    assert!(
        created.code == 0 && created.stdout.contains("- name: \"listed\"\n    requestor: system:serviceaccount:"),
        "{created:?}"
    );
    let (token, requestor) = (read_token(), get_requestor());
    assert!(!format!("{created:?}").contains(&token));
    assert_eq!((run_create(&["--all"]), read_token()), (created, token.clone()));

    // client-go, which the kubelet uses, reads the kubeconfig and its relative tokenFile.
    let whoami =
        run_kubectl(&format!("--kubeconfig {}/bootstrap.kubeconfig auth whoami -o json", host_directory.display()));
    assert_eq!(serde_json::from_str::<Value>(&whoami).unwrap()["status"]["userInfo"]["username"], requestor);
    let list_rules = |account: &str| {
        let rules = run_kubectl(&format!("auth can-i --list -n {CREDENTIAL_NAMESPACE} --as {account}"));
        rules.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
    };
    let (mut rules, common_rules) =
        (list_rules(requestor.as_str().unwrap()), list_rules("system:serviceaccount:default:any"));
    rules.retain(|rule| !common_rules.contains(rule));
    assert_eq!(rules, ["certificatesigningrequests.certificates.k8s.io [] [] [create get list watch]"]);
    let controller_rules = list_rules(&format!("system:serviceaccount:{SERVICE_ACCOUNT}:{SERVICE_ACCOUNT}"));
    assert!(!controller_rules.iter().any(|rule| rule.contains("secrets") || rule.contains("serviceaccounts")));

    let connect = |token: &str| Api::new(&cluster.url, Some((&cluster.get_path("ca.crt"), token)));
    let (api, other_csr) = (connect(&token), cluster.submit_csr(build_client_csr("worker-1")));
    // The query string keeps the harness from impersonating. The second name resembles another CSR's URL.
    for name in ["own", &format!("{other_csr}?a#b")] {
        api.send(
            "POST",
            &format!("{CSR_PATH}?"),
            &build_client_csr("worker-0").with_field("metadata", json!({"name": name})),
        );
    }
    hosts[1].build_ipi_objects().iter().for_each(|object| cluster.api.delete(object));
    assert!(!cluster.is_approved("own"));
    let revoked = run_credentials(&["revoke", "worker-0", "metal-1"]);
    for expected in
        ["metal-0: revoked; it still rejects", "metal-1: revoked; it is not in", "Deleted 2 pending requests"]
    {
        assert!(revoked.code == 0 && revoked.stdout.contains(expected), "{revoked:?}");
    }
    assert_eq!(cluster.api.list_items(CSR_PATH).iter().map(Edit::get_name).collect::<Vec<_>>(), [&other_csr]);
    assert_eq!((api.call("GET", CSR_PATH, &Value::Null).0, get_requestor()), (401, requestor));

    assert_eq!(run_create(&["metal-0"]).code, 0);
    assert_eq!([token, read_token()].map(|token| connect(&token).call("GET", CSR_PATH, &Value::Null).0), [401, 200]);
    revoke_with_one_failure(&cluster, get_requestor().as_str().unwrap().rsplit(':').next().unwrap(), &policy);
}

/// Runs as a user who may get nothing and delete only `account`, which is metal-0's. The failure for `listed` does not stop that.
fn revoke_with_one_failure(cluster: &TestCluster, account: &str, policy: &str) {
    let run_kubectl = |line: &str| cluster.run_kubectl(&line.split(' ').collect::<Vec<_>>());
    run_kubectl("create serviceaccount revoker -n default");
    for (name, rule) in [
        ("read", "--verb list --resource *.*".to_owned()),
        ("delete", format!("--verb delete --resource serviceaccounts,secrets --resource-name {account}")),
    ] {
        run_kubectl(&format!("create clusterrole {name} {rule}"));
        run_kubectl(&format!("create clusterrolebinding {name} --clusterrole {name} --serviceaccount default:revoker"));
    }
    cluster.wait_for_permission(&format!("delete secrets/{account} --as system:serviceaccount:default:revoker"), true);
    let revoker = cluster.write_kubeconfig("revoker", &cluster.url, &cluster.create_token("default", "revoker"));
    let partial =
        run_cli(&["credentials", "revoke", "listed", "metal-0", "--kubeconfig", &revoker, "--policy", policy]);
    assert!(partial.code == 2 && partial.stderr.contains("cannot revoke listed"), "{partial:?}");
    assert!(
        partial.stdout.contains("metal-0: revoked; its requestor annotation could not be read")
            && partial.stdout.contains("Deleted 0 pending"),
        "{partial:?}"
    );
}
