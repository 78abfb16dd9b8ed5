//! The whole of `docs/host-credentials.md`, with the controller in its systemd unit.

use super::{
    session::{DOMAIN, Lab, quote},
    steps::Step,
};

const WORKERS: [&str; 4] = ["worker-0", "worker-1", "worker-2", "worker-3"];
const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
/// As in OpenShift's kubelet.service: continuation lines, and flags that no variable overrides.
const OPENSHIFT_STYLE_COMMAND: &str = r"[Service]
ExecStart=
ExecStart=/usr/bin/env \
    /usr/bin/kubelet \
      --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
      # A comment.
      --kubeconfig=/etc/kubernetes/kubelet.conf \
      \
      ${KUBELET_CONFIG_ARGS} $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS";

#[test]
#[ignore = "needs root and the lab"]
fn hosts_with_their_own_credentials_join_recover_and_are_revoked() {
    let mut lab = Lab::start();
    let approve = lab.import_network(&["cp-0", "worker-0"]);
    lab.run(&format!("{approve} --host worker-0"));
    lab.import_network(&[&["cp-0"], &WORKERS[..]].concat());
    lab.select_policy_file();
    create_credentials(&mut lab);
    lab.run(
        "helm install metal-csr-approver chart --namespace metal-csr-approver --create-namespace \
         --set replicas=0 --set-json 'inventoryNamespaces=[]' --set-file policy=policy.yaml",
    );
    lab.start_unit();
    lab.wait_for_hold("worker-1", "WrongRequestor");

    install_credentials(&mut lab);
    lab.wait_for_verified_kubelets(&WORKERS);
    recover_unattended(&mut lab, "worker-0");
    block_stolen_machine(&mut lab, "worker-0");
    uninstall(&mut lab, "worker-1");
}

/// Creates the credentials, and adds the printed lines to the policy.
fn create_credentials(lab: &mut Lab) {
    let create = format!(
        "{} worker-2 worker-3",
        Step::CreateCredentials.read_script().trim()
    );
    let output = lab.run(&create);
    assert!(!output.contains("warning"));
    let requestor_lines = output
        .lines()
        .filter(|line| line.trim_start().starts_with("requestor: "));
    for (host, line) in WORKERS.into_iter().zip(requestor_lines) {
        lab.run(&format!(
            r#"sed -i '/- name: "\?{host}"\?$/a\{line}' policy.yaml"#
        ));
    }
    assert_eq!(
        lab.run(&Step::ListCredentials.read_script())
            .matches("Active")
            .count(),
        WORKERS.len()
    );
}

/// worker-0 has joined, worker-1 waits in `kubeadm join`, and the others are new.
fn install_credentials(lab: &mut Lab) {
    let read_kubelet_pid = "hostctl run worker-0 systemctl show --property MainPID kubelet";
    lab.wait_until(
        "kubeadm has finished",
        "! hostctl run worker-0 systemctl is-active kubeadm-join",
    );
    let kubelet_pid = lab.run(read_kubelet_pid);
    lab.run("hostctl start worker-2 worker-3");
    let drop_in = "/etc/systemd/system/kubelet.service.d/20-command.conf";
    lab.run(&format!(
        "echo {} | hostctl run worker-2 tee {drop_in}",
        quote(OPENSHIFT_STYLE_COMMAND)
    ));
    for host in ["worker-0", "worker-0", "worker-1", "worker-2"] {
        lab.run(&Step::InstallCredential.read_script_for_host(host));
    }
    assert_eq!(lab.run(read_kubelet_pid), kubelet_pid);

    apply_ignition_config(lab, "worker-3");
    for host in ["worker-2", "worker-3"] {
        let modes = lab.run(&format!(
            "hostctl run {host} stat -c %a /etc/kubernetes/host-{{token,kubeconfig}}"
        ));
        assert_eq!(modes, "600\n600");
        lab.run(&format!(
            "hostctl run {host} cat /etc/kubernetes/host-token | cmp credentials/{host}/host-token"
        ));
    }
    lab.run("hostctl join worker-2 worker-3");
}

/// Runs the stages that write files, and restarts the host, as Ignition runs before a boot.
fn apply_ignition_config(lab: &mut Lab, host: &str) {
    let script = "
        cat >/run/credential.ign
        # The lab has no SELinux policy to label the files with.
        mkdir -p /etc/selinux; echo SELINUXTYPE=none >/etc/selinux/config; ln -s true \
                  /usr/bin/setfiles
        for stage in fetch files; do
            IGNITION_CONFIG_FILE=/run/credential.ign /usr/lib/dracut/modules.d/30ignition/ignition \
                  -platform file -stage $stage -root / -log-to-stdout >/run/ignition.log 2>&1 ||
                { tail /run/ignition.log; exit 1; }
        done";
    lab.run(&format!(
        "hostctl run {host} bash -ec {} <credentials/{host}/credential.ign",
        quote(script)
    ));
    lab.run(&format!("hostctl stop {host}; hostctl start {host}"));
}

fn recover_unattended(lab: &mut Lab, host: &str) {
    lab.run(&format!("hostctl expire {host}"));
    lab.wait_until_unreachable(host);
    lab.run(&format_csr_command(
        "impostor",
        host,
        "credentials/worker-1/bootstrap.kubeconfig",
    ));
    lab.wait_for_hold("impostor", "RequestorOfAnotherHost");

    lab.run(&format!("hostctl start {host}"));
    lab.wait_for_verified_kubelets(&[host]);
    assert!(
        lab.run(&format!("metal-csr-approver history {host}"))
            .contains("host credential")
    );
    assert!(lab.run("kubectl get csr impostor").contains("Pending"));
}

/// A script that creates a client CSR for `host`, as a kubelet would with `kubeconfig`.
fn format_csr_command(csr_name: &str, host: &str, kubeconfig: &str) -> String {
    format!(
        "request=$(openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout \
         /dev/null -subj /O=system:nodes/CN=system:node:{host}.{DOMAIN} 2>/dev/null | base64 -w0)
         echo \"{{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: \
         {{name: {csr_name}}},
           spec: {{request: $request, signerName: {CLIENT_SIGNER}, usages: [digital signature, \
         client auth]}}}}\" |
           sed '1i ---' | kubectl --kubeconfig {kubeconfig} create --validate=false -f -"
    )
}

fn block_stolen_machine(lab: &mut Lab, host: &str) {
    let (node, pki) = (format!("{host}.{DOMAIN}"), "/var/lib/kubelet/pki");
    lab.run(&format!(
        "hostctl run {host} cat {pki}/kubelet-client-current.pem >node.pem
         hostctl run {host} cat /etc/kubernetes/kubelet.conf |
           sed 's|{pki}/kubelet-client-current.pem|node.pem|' >node.kubeconfig"
    ));
    assert!(
        lab.run(&Step::RevokeCredential.read_script())
            .contains("all of its requests are held")
    );
    assert!(
        lab.run(&Step::ListCredentials.read_script())
            .contains("by kubernetes-admin")
    );
    let bootstrap_kubeconfig = format!("credentials/{host}/bootstrap.kubeconfig");
    let error = lab.run_expecting(
        1,
        &format_csr_command("revoked", host, &bootstrap_kubeconfig),
    );
    assert!(error.contains("Unauthorized") || error.contains("provide credentials"));
    lab.run(&format!(
        "hostctl run {host} sh -c 'rm {pki}/kubelet-server-*; systemctl restart kubelet'"
    ));
    lab.wait_for_hold(&node, "CredentialRevoked");

    // Kubernetes renews the client certificate until the admission policy is in effect.
    lab.run(&format_csr_command("renewal", host, "node.kubeconfig"));
    lab.wait_until(
        "the renewal is approved",
        "kubectl get csr renewal | grep Approved",
    );
    lab.run(
        &Step::BlockStolenMachine
            .read_script()
            .replace("NODE", &node),
    );
    let renew = format_csr_command("renewal-$RANDOM", host, "node.kubeconfig");
    lab.wait_until(
        "renewals are denied",
        &format!("{{ {renew}; }} 2>&1 | grep 'this node was stolen'"),
    );
    let register = format!(
        r#"echo '{{"apiVersion": "v1", "kind": "Node", "metadata": {{"name": "{node}"}}}}' |
           kubectl --kubeconfig node.kubeconfig create --validate=false -f -"#
    );
    assert!(
        lab.run_expecting(1, &register)
            .contains("this node was stolen")
    );
    lab.run(&format!("hostctl stop {host}"));
}

/// Afterwards kubeadm alone admits `host` again.
fn uninstall(lab: &mut Lab, host: &str) {
    lab.run("hostctl run cp-0 systemctl disable --now metal-csr-approver");
    lab.run(&Step::RemoveCredentialFiles.read_script_for_host(host));
    lab.run(&Step::DeleteAccounts.read_script());
    lab.run(&Step::RestoreKubeadmApproval.read_script());
    assert!(
        !lab.run(&format!("hostctl run {host} systemctl cat kubelet"))
            .contains("host-")
    );

    lab.run(&format!("hostctl expire {host}; hostctl start {host}"));
    lab.run(&Step::RestoreSharedToken.read_script_for_host(host));
    let check_certificate =
        "openssl x509 -checkend 60 -in /var/lib/kubelet/pki/kubelet-client-current.pem";
    lab.wait_until(
        "the kubelet has a new certificate",
        &format!("hostctl run {host} {check_certificate}"),
    );
}
