//! The least-privilege identity in a hosted cluster.

use std::{fs, net::Ipv4Addr, os::unix::fs::PermissionsExt};

use fixtures::*;
use rules::model::resource::Kind;

use super::{permissions::assert_permissions, read_documented_script, run_script};
use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn the_documented_steps_give_the_controller_a_least_privilege_kubeconfig() {
    let [management, hosted] =
        [(); 2].map(|()| TestCluster::start_empty(Ipv4Addr::LOCALHOST.into()));
    let _manager = hosted.start_signer(&[
        "--controllers=serviceaccount-token-controller",
        "--service-account-private-key-file=server.key",
    ]);
    management.create_namespace("agents");
    management.create_namespace("clusters-red");
    let output_file = management
        .get_path("approver.kubeconfig")
        .display()
        .to_string();
    let script = read_documented_script("hosted.identityOnly")
        .replace("red.kubeconfig", &hosted.get_admin_kubeconfig())
        .replace("approver.kubeconfig", &output_file)
        .replace("SERVER_URL", &hosted.url);
    run_script(&management, &script);
    assert_eq!(
        fs::metadata(&output_file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_permissions(&hosted, &[], &[]);
    assert_eq!(
        run_script(&hosted, "kubectl get deployments -A -o name"),
        ""
    );
    assert!(
        !run_script(&management, "kubectl get namespaces,clusterroles -o name")
            .contains("metal-csr-approver")
    );

    // Run the controller with the Secret that the Deployment mounts, and the management cluster's
    // service account.
    let deployment = management
        .api
        .get("/apis/apps/v1/namespaces/clusters-red/deployments/metal-csr-approver");
    let secret_name = deployment["spec"]["template"]["spec"]["volumes"][1]["secret"]["secretName"]
        .as_str()
        .unwrap();
    let secret = management.api.get(&format!(
        "/api/v1/namespaces/clusters-red/secrets/{secret_name}"
    ));
    let kubeconfig = data_encoding::BASE64
        .decode(secret["data"]["kubeconfig"].as_str().unwrap().as_bytes())
        .unwrap();
    let token = management.create_token("clusters-red", SERVICE_ACCOUNT);
    let inventory_kubeconfig = management.write_kubeconfig("inventory", &management.url, &token);
    let host = HostFixture::new_recent(0).in_namespace("agents");
    management.install_crds(&Crds::Own, &[Kind::Agent]);
    management.create_objects([host.build_agent("red")]);
    let _controller = Controller::start(
        &management.write_file("mounted.kubeconfig", kubeconfig),
        &[
            "--inventory-kubeconfig",
            &inventory_kubeconfig,
            "-n",
            "clusters-red,agents",
            "--cluster-name",
            "red",
        ],
    );
    hosted.wait_for_approval(&hosted.submit_csr(build_client_csr("worker-0")));

    let overwrite_command = format!(
        "'{ROOT}/scripts/hosted-kubeconfig' {} metal-csr-approver-token {output_file} -n \
         {SERVICE_ACCOUNT}",
        hosted.url
    );
    assert!(
        hosted
            .run_shell(&overwrite_command)
            .stderr
            .contains("cannot overwrite existing file")
    );
}
