//! Joining and renewing, with Metal3 and Cluster API inventory.

use fixtures::*;
use rules::model::resource::Kind;
use serde_json::json;

use super::machine::{Machine, start_network, wait_for_pending_csr};
use crate::harness::*;

#[test]
#[ignore = "needs root and a kubelet"]
fn legitimate_kubelets_join_and_an_unknown_one_does_not() {
    let (_network_guard, cluster) = start_network();
    let (known, no_v6, unknown) = (
        HostFixture::new_recent(0),
        HostFixture::new_recent(1).without_v6(),
        HostFixture::new_recent(2),
    );
    cluster.create_objects([known.build_ipi_objects(), no_v6.build_ipi_objects()].concat());
    let (_signer, controller) = (cluster.start_signer(&[]), cluster.start_controller(&[]));
    let [known_machine, no_v6_machine, unknown_machine] =
        [&known, &no_v6, &unknown].map(|host| Machine::boot(&cluster, host));
    known_machine.wait_for_certificates();

    let csr_name = wait_for_pending_csr(&cluster, &format!("system:node:{}", no_v6.fqdn));
    assert!(
        controller.wait_for_hold(&csr_name, "AddressNotInInventory")["detail"]
            .as_str()
            .unwrap()
            .contains(&no_v6.v6)
    );
    assert!(!no_v6_machine.has_certificate("server"));
    let held = cluster
        .run_shell("metal-csr-approver approve --dry-run -o json")
        .get_entry(&csr_name);
    assert_eq!(
        cluster
            .run_shell(held["reasons"][0]["command"].as_str().unwrap())
            .code,
        0
    );
    no_v6_machine.wait_for_certificates();

    controller.process.wait_for_log("NoMatchingHost");
    controller.wait_for_hold(
        &wait_for_pending_csr(&cluster, BOOTSTRAPPER),
        "NoMatchingHost",
    );
    assert!(!unknown_machine.has_certificate("client"));
    let nodes = cluster.api.list_items("/api/v1/nodes");
    assert_eq!(
        nodes.iter().map(Edit::get_name).collect::<Vec<_>>(),
        [known.fqdn, no_v6.fqdn]
    );
}

/// Creates a client CSR for `node` with the credential in `kubeconfig`. Returns its name, or
/// kubectl's error.
fn submit_csr_as(cluster: &TestCluster, kubeconfig: &str, node: &str) -> Result<String, String> {
    let csr = build_unsubmitted_csr(node);
    let path = cluster.write_file("csr.json", csr.to_string());
    let output = cluster.run_shell(&format!(
        "kubectl --kubeconfig {kubeconfig} create --raw {CSR_PATH} -f {path}"
    ));
    if output.code == 0 {
        Ok(csr.get_name().into())
    } else {
        Err(output.stderr)
    }
}

#[test]
#[ignore = "needs root and a kubelet"]
fn a_bootstrap_token_admits_only_its_machine() {
    for crds in Crds::list_variants() {
        let ((_network_guard, cluster), hosts) =
            (start_network(), [0, 1].map(HostFixture::new_recent));
        cluster.install_crds(
            &crds,
            &[
                Kind::ClusterApiMachine,
                Kind::Metal3Machine,
                Kind::KubeadmConfig,
            ],
        );
        let secret = "secretsecretsecr";
        let [own, neighbour, unbound] = ["token0", "token1", "token2"].map(|id| {
            let data = json!({"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true"});
            cluster.create_objects([build_object("v1", "Secret", &format!("bootstrap-token-{id}"), minutes_ago(0))
                .with_field("metadata.namespace", "kube-system")
                .with_field("type", "bootstrap.kubernetes.io/token")
                .with_field("stringData", data)]);
            cluster.write_kubeconfig(id, &cluster.url, &format!("{id}.{secret}"))
        });
        for (index, host) in hosts.iter().enumerate() {
            let version = crds.get_version(Kind::KubeadmConfig);
            cluster.create_objects(
                host.build_kubeadm_objects(version, &format!("token{index}.{secret}")),
            );
        }
        let (_signer, controller) = (cluster.start_signer(&[]), cluster.start_controller(&[]));
        for (kubeconfig, reasons) in [
            (neighbour, "WrongRequestor,RequestorOfAnotherHost"),
            (unbound, "WrongRequestor"),
        ] {
            controller.wait_for_hold(
                &submit_csr_as(&cluster, &kubeconfig, &hosts[0].fqdn).unwrap(),
                reasons,
            );
        }
        Machine::boot_with_kubeconfig(&cluster, &hosts[0], &own).wait_for_certificates();
        let output = controller.process.read_log()
            + &cluster.run_kubectl(&["get", "events,configmaps", "-A", "-o", "json"]);
        assert!(
            output.contains("system:bootstrap:token0")
                && !output.contains(secret)
                && !output.contains("SECRET")
        );
    }
}

#[test]
#[ignore = "needs root and a kubelet"]
fn an_address_approved_by_hand_is_renewed_from_the_current_certificate() {
    let ((_network_guard, cluster), host) =
        (start_network(), HostFixture::new_recent(0).without_v6());
    cluster.create_objects(host.build_ipi_objects());
    let (signer, machine) = (cluster.start_signer(&[]), Machine::boot(&cluster, &host));
    cluster.run_cli(&["approve", &wait_for_pending_csr(&cluster, BOOTSTRAPPER)]);
    let requestor = format!("system:node:{}", host.fqdn);
    let first = wait_for_pending_csr(&cluster, &requestor);
    let list_codes = |csr_name: &str, ca: &str| {
        cluster
            .run_cli(&["approve", "--kubelet-ca", ca, "-o", "json"])
            .list_reason_codes(csr_name)
    };
    let ca = cluster.get_path("ca.crt").display().to_string();
    assert_eq!(
        list_codes(&first, &ca),
        ["AddressNotInInventory", "NoCurrentCertificate"]
    );

    // Certificates are backdated by five minutes, so the kubelet renews this one within 40 seconds.
    drop(signer);
    let _signer = cluster.start_signer(&["--cluster-signing-duration=75s"]);
    cluster.run_kubectl(&["certificate", "approve", &first]);
    machine.wait_for_certificates();
    let renewal = wait_for_pending_csr(&cluster, &requestor);
    let other_ca = cluster.write_file(
        "other.crt",
        rcgen::generate_simple_self_signed([]).unwrap().cert.pem(),
    );
    assert_eq!(
        list_codes(&renewal, &other_ca),
        ["AddressNotInInventory", "NoCurrentCertificate"]
    );

    let bundle = json!({"ca-bundle.crt": std::fs::read_to_string(ca).unwrap()});
    cluster.create_objects([build_object("v1", "ConfigMap", "ca", minutes_ago(0))
        .with_field("metadata.namespace", "default")
        .with_field("data", bundle)]);
    let policy = cluster.write_file("policy.yaml", "renewal: {caConfigMap: default/ca}");
    cluster.apply_chart(&["--set-file", &format!("policy={policy}")]);
    let _controller = cluster.start_controller(&["--policy", &policy]);
    cluster.wait_for_approval(&renewal);
    assert!(
        cluster.get_csr(&renewal)["status"]["conditions"][0]["message"]
            .as_str()
            .unwrap()
            .contains("certificate")
    );
}
