//! Kubelets with their own credentials, and kubelets whose certificates have expired.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use rules::model::resource::Kind;
use serde_json::json;

use super::machine::{Machine, start_network};
use crate::{fixtures::*, harness::*};

const NODE_LIFECYCLE_FLAGS: [&str; 2] = ["--controllers=node-lifecycle-controller", "--node-monitor-grace-period=10s"];
const SHORT_LIFETIME: SignedDuration = SignedDuration::from_secs(25);

/// Creates a client CSR for `node` with the credential in `kubeconfig`. Returns its name, or kubectl's error.
fn submit_csr_as(cluster: &TestCluster, kubeconfig: &str, node: &str) -> Result<String, String> {
    let csr = build_unsubmitted_csr(node);
    let path = cluster.write_file("csr.json", csr.to_string());
    let output = cluster.run_shell(&format!("kubectl --kubeconfig {kubeconfig} create --raw {CSR_PATH} -f {path}"));
    if output.code == 0 { Ok(csr.get_name().into()) } else { Err(output.stderr) }
}

fn start_short_lived_signer(cluster: &TestCluster) -> Process {
    cluster.start_signer(&[&format!("--cluster-signing-duration={}s", SHORT_LIFETIME.as_secs())])
}

fn read_certificates(machine: &Machine) -> [Option<Vec<u8>>; 2] {
    ["client", "server"].map(|kind| fs::read(machine.directory.join(format!("pki/kubelet-{kind}-current.pem"))).ok())
}

/// Stops the kubelet until its certificates have expired and its Node is unreachable. Returns the next signer.
fn expire_certificates(cluster: &TestCluster, machine: &mut Machine, short_lived_signer: Process) -> Process {
    machine.wait_for_certificates();
    machine.kubelet.kill();
    drop(short_lived_signer);
    let expired_at = Timestamp::now() + SHORT_LIFETIME + SignedDuration::from_secs(1);
    // Kubernetes removes old CSRs within a day.
    cluster.run_kubectl(&["delete", "csr", "--all"]);
    let signer = cluster.start_signer(&NODE_LIFECYCLE_FLAGS);
    let get_readiness =
        || cluster.run_kubectl(&["get", "nodes", "-o", r#"jsonpath={..conditions[?(@.type=="Ready")].status}"#]);
    wait_until("the certificates have expired", || Timestamp::now() > expired_at);
    wait_until("the Node is unreachable", || get_readiness() == "Unknown");
    signer
}

/// Starts the kubelet, runs `recover`, and waits until both certificates are replaced.
fn restart_and_wait_for_certificates(machine: &mut Machine, recover: impl FnOnce()) {
    let expired = read_certificates(machine);
    machine.kubelet.restart();
    recover();
    wait_until("both certificates are new", || {
        read_certificates(machine).iter().zip(&expired).all(|(current, old)| current.is_some() && current != old)
    });
}

fn read_records(cluster: &TestCluster) -> String {
    cluster.run_kubectl(&["get", "configmaps", "-n", "kube-metal-csr-approver", "-o", "jsonpath={..data.*}"])
}

#[test]
#[ignore = "needs root and a kubelet"]
fn a_kubelet_with_its_own_credential_joins_and_returns_after_expiry() {
    let ((_network_guard, cluster), hosts) = (start_network(), [0, 1].map(HostFixture::new_recent));
    cluster.create_objects(hosts.iter().flat_map(HostFixture::build_ipi_objects));
    let token_controller = cluster.start_signer(&[
        "--controllers=serviceaccount-token-controller",
        "--service-account-private-key-file=server.key",
    ]);
    let directory = cluster.get_path("credentials").display().to_string();
    let run_credentials = |arguments: &str| {
        let output = cluster.run_shell(&format!("metal-csr-approver credentials {arguments}"));
        assert_eq!(output.code, 0, "{output:?}");
    };
    run_credentials(&format!("create --all --server {} --output-directory {directory}", cluster.url));
    drop(token_controller);
    let [own, neighbour] = [0, 1].map(|index| format!("{directory}/{NAMESPACE}/metal-{index}/bootstrap.kubeconfig"));
    let shared = cluster.write_kubeconfig("shared", &cluster.url, "bootstrap");
    let (signer, controller) = (start_short_lived_signer(&cluster), cluster.start_controller(&[]));
    let assert_held = |kubeconfig: &str, reasons| {
        let csr_name = submit_csr_as(&cluster, kubeconfig, &hosts[0].fqdn).unwrap();
        controller.wait_for_hold(&csr_name, reasons);
        csr_name
    };
    let held =
        [assert_held(&shared, "WrongRequestor"), assert_held(&neighbour, "WrongRequestor,RequestorOfAnotherHost")];
    let mut machine = Machine::boot_with_kubeconfig(&cluster, &hosts[0], &own);
    machine.wait_for_certificates();
    assert!(!held.iter().any(|csr_name| cluster.is_approved(csr_name)));

    let _signer = expire_certificates(&cluster, &mut machine, signer);
    let held = assert_held(&shared, "WrongRequestor,NodeSilent");
    restart_and_wait_for_certificates(&mut machine, || {});
    assert!(!cluster.is_approved(&held));
    assert!(read_records(&cluster).contains(r#""recovery":{"source":"host credential"}"#));

    run_credentials("revoke worker-1");
    let error = submit_csr_as(&cluster, &neighbour, &hosts[1].fqdn).unwrap_err();
    assert!(error.contains("Unauthorized") || error.contains("logged in"), "{error}");
    controller.wait_for_hold(&submit_csr_as(&cluster, &shared, &hosts[1].fqdn).unwrap(), "WrongRequestor");
}

#[test]
#[ignore = "needs root and a kubelet"]
fn a_bootstrap_token_admits_only_its_machine() {
    for crds in Crds::list_variants() {
        let ((_network_guard, cluster), hosts) = (start_network(), [0, 1].map(HostFixture::new_recent));
        cluster.install_crds(&crds, &[Kind::ClusterApiMachine, Kind::Metal3Machine, Kind::KubeadmConfig]);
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
            cluster.create_objects(host.build_kubeadm_objects(version, &format!("token{index}.{secret}")));
        }
        let (_signer, controller) = (cluster.start_signer(&[]), cluster.start_controller(&[]));
        for (kubeconfig, reasons) in [(neighbour, "WrongRequestor,RequestorOfAnotherHost"), (unbound, "WrongRequestor")]
        {
            controller.wait_for_hold(&submit_csr_as(&cluster, &kubeconfig, &hosts[0].fqdn).unwrap(), reasons);
        }
        Machine::boot_with_kubeconfig(&cluster, &hosts[0], &own).wait_for_certificates();
        let output =
            controller.process.read_log() + &cluster.run_kubectl(&["get", "events,configmaps", "-A", "-o", "json"]);
        assert!(output.contains("system:bootstrap:token0") && !output.contains(secret) && !output.contains("SECRET"));
    }
}

#[test]
#[ignore = "needs root and a kubelet"]
fn an_expired_node_is_recovered_with_no_inventory_and_no_flags() {
    let ((_network_guard, cluster), host) = (start_network(), HostFixture::new_recent(0));
    let (signer, mut machine) = (start_short_lived_signer(&cluster), Machine::boot(&cluster, &host));
    wait_until("the kubelet has joined by manual approval", || {
        cluster.run_shell("kubectl get csr -o name | xargs -r kubectl certificate approve");
        machine.has_certificate("server")
    });
    let _signer = expire_certificates(&cluster, &mut machine, signer);
    restart_and_wait_for_certificates(&mut machine, || {
        let output = cluster.run_shell("metal-csr-approver approve --recover --wait --timeout 2m");
        assert_eq!(output.code, 0, "{output:?}");
    });
    assert!(read_records(&cluster).contains(&format!("its kubelet wrote: {}, {}", host.v4, host.v6)));
    assert!(read_records(&cluster).contains(r#""recovery":{"source":"--recover","user":"admin"}"#));
}
