//! Hosts that join with kubeadm's shared token.

use super::{
    session::{DOMAIN, Lab, format_kubelet_probe, quote},
    steps::Step,
};

const HOSTS: [&str; 3] = ["cp-0", "worker-0", "worker-1"];

#[test]
#[ignore = "needs root and the lab"]
fn the_readmes_commands_fix_the_stalled_lab() {
    let mut lab = Lab::start();
    let [diagnose, apply, approve] = &Step::QuickStart.list_approver_commands()[..] else {
        panic!("expected three commands")
    };
    assert!(lab.run_expecting(1, diagnose).contains("worker-0"));
    let apply = format!(
        "/opt/project/tests/suite/e2e/lab/confirm-all {}",
        quote(apply)
    );
    lab.run(&apply);
    lab.run(&format!(
        "(set +e; {approve}; echo \"exit code $?\") >approve.log 2>&1 &"
    ));

    // No inventory has the workers' addresses, so they are confirmed once they are requested.
    for host in ["worker-0", "worker-1"] {
        lab.wait_for_hold(&format!("system:node:{host}"), "AddressNotInInventory");
    }
    lab.run(&apply);
    lab.wait_until("the approval has ended", "grep 'exit code' approve.log");
    assert!(lab.run("cat approve.log").ends_with("exit code 0"));
    lab.wait_for_verified_kubelets(&HOSTS);
}

#[test]
#[ignore = "needs root and the lab"]
fn imported_hosts_join_and_recover_after_their_certificates_have_expired() {
    let mut lab = Lab::start();
    lab.run_expecting(1, &format_kubelet_probe("cp-0"));
    let approve = lab.import_network(&HOSTS);
    lab.run(&approve);
    lab.wait_for_verified_kubelets(&HOSTS);
    let certificate = "/var/lib/kubelet/pki/kubelet-server-current.pem";
    let names = lab.run(&format!(
        "hostctl run worker-0 openssl x509 -in {certificate} -noout -ext subjectAltName"
    ));
    assert!(
        names.contains("192.0.2.20") && names.contains("2001:DB8:1:0:0:0:0:20"),
        "{names}"
    );

    // The first recovery has no inventory, and the second has the imported hosts.
    expire_certificates(&mut lab, "worker-0");
    lab.run(&Step::RestoreSharedToken.read_script_for_host("worker-0"));
    lab.run(&Step::Recover.read_script());
    lab.wait_for_verified_kubelets(&["worker-0"]);

    lab.select_policy_file();
    expire_certificates(&mut lab, "worker-1");
    lab.run(&Step::RestoreSharedToken.read_script_for_host("worker-1"));
    lab.wait_for_hold("worker-1", "NodeSilent");
    lab.run(&Step::Recover.read_script());
    lab.wait_for_verified_kubelets(&HOSTS);

    let records = lab.run(
        "kubectl get configmaps -n kube-metal-csr-approver -o 'jsonpath={..data.*}' -l \
         metal-csr-approver/admission-record",
    );
    assert!(records.contains("its kubelet wrote: 192.0.2.20, 2001:db8:1::20"));
    assert!(records.contains(r#""recovery":{"source":"--recover","user":"kubernetes-admin"}"#));
}

/// Returns when the host runs again, and its kubelet exits for lack of a bootstrap kubeconfig.
fn expire_certificates(lab: &mut Lab, host: &str) {
    lab.wait_until(
        "kubeadm has finished",
        &format!("! hostctl run {host} systemctl is-active kubeadm-join"),
    );
    lab.run(&format!("hostctl expire {host}; hostctl start {host}"));
    let journal = format!("hostctl run {host} journalctl --boot --unit kubelet");
    lab.wait_until(
        "the kubelet exits",
        &format!("{journal} | grep 'unable to load bootstrap kubeconfig'"),
    );
    lab.wait_until_unreachable(host);
}

#[test]
#[ignore = "needs root and the lab"]
fn a_registered_node_needs_no_list_and_cannot_take_its_neighbours_address() {
    let mut lab = Lab::start();
    lab.run(&Step::RestoreKubeadmApproval.read_script());
    let install = Step::InstallWithoutInventory.read_script();
    let ranges = "addressRanges={192.0.2.10-192.0.2.99,2001:db8:1::10-2001:db8:1::99}";
    let example_ranges = regex::Regex::new(r"addressRanges=\{.*?\}").unwrap();
    let install = example_ranges.replace(&install, ranges);
    lab.run(&format!(
        "{} --set 'replicas=0,policy.domains={{{DOMAIN}}}'",
        install.trim()
    ));
    lab.start_unit();

    lab.run("hostctl start worker-2; hostctl join worker-2");
    lab.wait_for_verified_kubelets(&["worker-2"]);

    // A kubelet accepts only a local address. On `lo` it does not disturb the neighbour.
    lab.run(
        "hostctl start worker-3
         hostctl run worker-3 ip address add 2001:db8:1::22/128 dev lo
         hostctl run worker-3 sed -i s/::23/::22/ /etc/default/kubelet
         hostctl join worker-3",
    );
    let journal = "hostctl run cp-0 journalctl --unit metal-csr-approver";
    lab.wait_until(
        "the controller holds worker-3",
        &format!("{journal} | grep worker-3.{DOMAIN} | grep hold | grep 2001:db8:1::22"),
    );
    lab.run_expecting(1, &format_kubelet_probe("worker-3"));
    lab.wait_for_verified_kubelets(&["worker-2"]);
}
