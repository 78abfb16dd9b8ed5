//! Commands adopt the installed controller's settings.

use std::net::Ipv4Addr;

use fixtures::*;
use serde_json::json;

use crate::harness::*;

const DEPLOYMENT_PATH: &str =
    "/apis/apps/v1/namespaces/metal-csr-approver/deployments/metal-csr-approver";

#[test]
#[ignore = "needs an API server"]
fn commands_adopt_the_settings_of_the_one_authorized_controller() {
    let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into()).into_openshift(&Crds::Own);
    ["metal", "other"]
        .into_iter()
        .for_each(|name| cluster.create_namespace(name));
    cluster.apply_chart(&[
        "--set",
        "inventoryNamespaces={metal},existingPolicy.configMap=site,existingPolicy.key=lab,\
         extraArgs={--domain,dhcp.example,--kubelet-ca=/etc/pod/ca.crt}",
    ]);
    cluster.create_objects(
        HostFixture::new_recent(0)
            .in_namespace("metal")
            .build_ipi_objects(),
    );
    let csr = cluster.submit_csr(build_client_csr("worker-0.dhcp.example"));
    let kubeconfig = cluster.get_admin_kubeconfig();
    let run_admin = |args: &[&str]| run_cli(&[args, &["--kubeconfig", &kubeconfig]].concat());
    let run_kubectl = |line: &str| cluster.run_kubectl(&line.split(' ').collect::<Vec<_>>());
    let assert_verdict = |args: &[&str], verdict: &str, note: &str| {
        let output = run_admin(&[&["approve", "--dry-run", "-o", "json"], args].concat());
        assert!(
            output.get_entry(&csr)["verdict"] == verdict && output.stderr.contains(note),
            "{args:?}: {output:?}"
        );
        output
    };
    let adopted_note = "using the settings of controller metal-csr-approver/metal-csr-approver";

    run_admin(&["hosts"]).assert_error(&["ConfigMap site is missing", "--controller none"]);
    run_kubectl("create configmap site -n metal-csr-approver --from-literal=lab=");
    run_admin(&["approve"]).assert_error(&["the policy is empty"]);
    run_kubectl(r#"patch configmap site -n metal-csr-approver --patch {"data":{"lab":"{}"}}"#);
    assert!(
        assert_verdict(&[], "approve", adopted_note)
            .stderr
            .contains("--kubelet-ca")
    );
    assert_verdict(&["-n", NAMESPACE], "hold", adopted_note);
    for opt_out in [
        ["--controller", "none"],
        ["--policy", "policy/default.yaml"],
    ] {
        assert_eq!(assert_verdict(&opt_out, "hold", "").stderr, "");
    }
    assert!(run_admin(&["explain", &csr]).stderr.contains(adopted_note));
    let restricted = cluster.run_cli(&["history", "unknown"]).stderr;
    assert!(
        restricted.contains("using the default settings")
            && restricted.contains("list deployments.apps"),
        "{restricted}"
    );

    // The defaults may admit more than a controller that is stopped, or that the user may not see.
    run_kubectl("scale deployment metal-csr-approver -n metal-csr-approver --replicas 0");
    assert_no_fallback_to_defaults(&cluster);
    assert_verdict(&[], "hold", "skipped stopped controller");
    run_kubectl("scale deployment metal-csr-approver -n metal-csr-approver --replicas 1");

    // A copy in another namespace is ignored until a ClusterRoleBinding lets it approve.
    let mut copy = cluster.api.get(DEPLOYMENT_PATH);
    copy["metadata"] =
        json!({"name": "copy", "namespace": "other", "labels": copy["metadata"]["labels"]});
    cluster.api.send("POST", &get_collection_path(&copy), &copy);
    run_kubectl("create configmap site -n other --from-literal=lab={\"approveClient\":false}");
    run_kubectl(
        "create clusterrolebinding view --clusterrole view --serviceaccount \
         other:metal-csr-approver",
    );
    run_kubectl(
        "create rolebinding admin -n other --clusterrole cluster-admin --serviceaccount \
         other:metal-csr-approver",
    );
    assert_verdict(&[], "approve", adopted_note);
    run_admin(&["hosts", "--controller", "other/copy"]).assert_error(&["no such controller"]);
    run_kubectl(
        "create clusterrolebinding copy --clusterrole metal-csr-approver-requests \
         --serviceaccount other:metal-csr-approver",
    );
    run_admin(&["approve"]).assert_error(&["several controllers", "other/copy"]);
    assert_verdict(
        &["--controller", "other/copy"],
        "ignore",
        "controller other/copy",
    );
    assert_verdict(
        &["--controller", "other/copy", "--recover"],
        "approve",
        "--recover overrides",
    );

    for (argument, note) in [
        ("--dry-run", "skipped dry-run controller other/copy"),
        ("--kubeconfig=/etc/hosted", adopted_note),
    ] {
        copy["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["run", argument]);
        cluster.api.send("PUT", &get_object_path(&copy), &copy);
        assert_verdict(&[], "approve", note);
    }
    repeat_until_output(&[adopted_note], || {
        run_admin(&["approve", "--wait", "--timeout", "1s"])
    });
    let output = run_admin(&["approve"]);
    assert!(
        output.stderr.contains(adopted_note) && cluster.is_approved(&csr),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs an API server"]
fn a_kubelet_ca_file_is_adopted_as_its_config_map_and_a_hosted_controller_by_name() {
    let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into());
    let values = "inventoryNamespaces={metal-csr-approver},extraArgs={--kubelet-ca=/var/run/\
                  secrets/kubernetes.io/serviceaccount/ca.crt}";
    cluster.apply_chart(&["--set", values]);
    let draft = cluster
        .run_shell("metal-csr-approver diagnose --draft-policy")
        .stdout;
    assert!(
        draft.contains(r#"caConfigMap: "metal-csr-approver/kube-root-ca.crt""#),
        "{draft}"
    );

    let hosted_values = "hosted.kubeconfigSecret=guest,clusterNames={red},policy.joinWindow=7h";
    cluster.apply_chart(&["--set", values, "--set", hosted_values]);
    let diagnose = |flags: &str| {
        let inventory_flag = format!("--inventory-kubeconfig {}", cluster.get_admin_kubeconfig());
        cluster.run_shell(&format!(
            "metal-csr-approver diagnose {inventory_flag} {flags}"
        ))
    };
    let output = diagnose("--cluster-name red -n metal-csr-approver");
    assert!(
        output.stdout.contains("joinWindow 2h") && output.stderr.contains("--controller names it"),
        "{output:?}"
    );
    let controller_flag = "--controller metal-csr-approver/metal-csr-approver";
    let output = diagnose(&format!(
        "{controller_flag} --cluster-name red -n metal-csr-approver"
    ));
    assert!(
        output.stdout.contains("joinWindow 7h") && output.stderr.contains("--kubelet-ca"),
        "{output:?}"
    );
    for flags in [
        "--cluster-name blue -n metal-csr-approver",
        "--cluster-name red -n agents",
    ] {
        assert_eq!(
            diagnose(&format!("{controller_flag} {flags}")).code,
            2,
            "{flags}"
        );
    }
}

/// The only controller must be scaled to zero.
fn assert_no_fallback_to_defaults(cluster: &TestCluster) {
    let users = [
        (cluster.get_admin_kubeconfig(), "scaled to zero"),
        (
            cluster.create_approver_kubeconfig(),
            "list deployments.apps",
        ),
    ];
    let commands = [
        &["approve"][..],
        &["approve", "--wait"],
        &["diagnose", "--draft-policy"],
        &["hosts", "--export"],
    ];
    for (kubeconfig, cause) in users {
        for command in commands {
            let output = run_cli(&[command, &["--kubeconfig", &kubeconfig]].concat());
            output.assert_error(&[cause, "--policy", "--controller"]);
        }
    }
}
