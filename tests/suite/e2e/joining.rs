//! Joining, recovering and renewing.

use serde_json::json;

use super::machine::{Machine, start_network, wait_for_pending_csr};
use crate::{fixtures::*, harness::*};

#[test]
#[ignore = "needs root and a kubelet"]
fn rightful_kubelets_join_and_an_unknown_one_does_not() {
    let (_network_guard, cluster) = start_network();
    let (known, no_v6, unknown) =
        (HostFixture::new_recent(0), HostFixture::new_recent(1).without_v6(), HostFixture::new_recent(2));
    cluster.create_objects([known.build_ipi_objects(), no_v6.build_ipi_objects()].concat());
    let (_signer, controller) = (cluster.start_signer(&[]), cluster.start_controller(&[]));
    let [known_machine, no_v6_machine, unknown_machine] =
        [&known, &no_v6, &unknown].map(|host| Machine::boot(&cluster, host));
    known_machine.wait_for_certificates();

    let csr_name = wait_for_pending_csr(&cluster, &format!("system:node:{}", no_v6.fqdn));
    assert!(
        controller.wait_for_hold(&csr_name, "AddressNotInInventory")["detail"].as_str().unwrap().contains(&no_v6.v6)
    );
    assert!(!no_v6_machine.has_certificate("server"));
    let held = cluster.run_shell("metal-csr-approver approve --dry-run -o json").get_entry(&csr_name);
    assert_eq!(cluster.run_shell(held["reasons"][0]["command"].as_str().unwrap()).code, 0);
    no_v6_machine.wait_for_certificates();

    controller.process.wait_for_log("NoMatchingHost");
    controller.wait_for_hold(&wait_for_pending_csr(&cluster, BOOTSTRAPPER), "NoMatchingHost");
    assert!(!unknown_machine.has_certificate("client"));
    let nodes = cluster.api.list_items("/api/v1/nodes");
    assert_eq!(nodes.iter().map(Edit::get_name).collect::<Vec<_>>(), [known.fqdn, no_v6.fqdn]);
}

#[test]
#[ignore = "needs root and a kubelet"]
fn a_kubelet_that_lost_its_certificates_rejoins_with_a_recovery_authorization() {
    let ((_network_guard, cluster), host) = (start_network(), HostFixture::new_recent(0));
    cluster.create_objects(host.build_ipi_objects());
    let _signer = cluster.start_signer(&["--controllers=node-lifecycle-controller", "--node-monitor-grace-period=10s"]);
    let mut machine = Machine::boot(&cluster, &host);
    let run_wait = |flags: &str| cluster.run_shell(&format!("metal-csr-approver approve --wait --timeout 2m {flags}"));
    assert_eq!(run_wait("").code, 0);
    machine.wait_for_certificates();

    machine.kubelet.kill();
    std::fs::remove_dir_all(machine.directory.join("pki")).unwrap();
    cluster.run_kubectl(&["delete", "csr", "--all"]);
    let get_progress = || cluster.run_cli(&["hosts", "-o", "json"]).parse_json()["hosts"][0]["progress"].take();
    wait_until("the Node is unreachable", || get_progress() == "Silent");
    machine.kubelet.restart();
    let csr_name = wait_for_pending_csr(&cluster, BOOTSTRAPPER);
    assert_eq!(cluster.run_cli(&["approve", "-o", "json"]).get_entry(&csr_name)["reasons"][0]["code"], "NodeSilent");

    let recovered = run_wait("--recover");
    assert_eq!(recovered.code, 0, "{recovered:?}");
    machine.wait_for_certificates();
    assert_eq!(get_progress(), "Serving");
}

#[test]
#[ignore = "needs root and a kubelet"]
fn an_address_approved_by_hand_is_renewed_from_the_current_certificate() {
    let ((_network_guard, cluster), host) = (start_network(), HostFixture::new_recent(0).without_v6());
    cluster.create_objects(host.build_ipi_objects());
    let (signer, machine) = (cluster.start_signer(&[]), Machine::boot(&cluster, &host));
    cluster.run_cli(&["approve", &wait_for_pending_csr(&cluster, BOOTSTRAPPER)]);
    let requestor = format!("system:node:{}", host.fqdn);
    let first = wait_for_pending_csr(&cluster, &requestor);
    let list_codes = |csr_name: &str, ca: &str| {
        cluster.run_cli(&["approve", "--kubelet-ca", ca, "-o", "json"]).list_reason_codes(csr_name)
    };
    let ca = cluster.get_path("ca.crt").display().to_string();
    assert_eq!(list_codes(&first, &ca), ["AddressNotInInventory", "NoCurrentCertificate"]);

    // Certificates are backdated by five minutes, so the kubelet renews this one within 40 seconds.
    drop(signer);
    let _signer = cluster.start_signer(&["--cluster-signing-duration=75s"]);
    cluster.run_kubectl(&["certificate", "approve", &first]);
    machine.wait_for_certificates();
    let renewal = wait_for_pending_csr(&cluster, &requestor);
    let other_ca = cluster.write_file("other.crt", rcgen::generate_simple_self_signed([]).unwrap().cert.pem());
    assert_eq!(list_codes(&renewal, &other_ca), ["AddressNotInInventory", "NoCurrentCertificate"]);

    let bundle = json!({"ca-bundle.crt": std::fs::read_to_string(ca).unwrap()});
    cluster.create_objects([build_object("v1", "ConfigMap", "ca", minutes_ago(0))
        .with_field("metadata.namespace", "default")
        .with_field("data", bundle)]);
    let policy = cluster.write_file("policy.yaml", "renewal: {caConfigMap: default/ca}");
    cluster.apply_chart(&["--set-file", &format!("policy={policy}")]);
    let _controller = cluster.start_controller(&["--policy", &policy]);
    cluster.wait_for_approval(&renewal);
    assert!(cluster.get_csr(&renewal)["status"]["conditions"][0]["message"].as_str().unwrap().contains("certificate"));
}
