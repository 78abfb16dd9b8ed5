//! The image and the manifests, as shipped.

use std::process::Command;

use fixtures::*;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::machine::{Machine, run_script, start_network};
use crate::harness::*;

/// Imports the approver's image and a minimal sandbox image into the machine's containerd.
fn load_images(cluster: &TestCluster, machine: &Machine) {
    let (directory, ctr) = (
        cluster.directory.path().display(),
        machine.format_ctr_command(),
    );
    let mut build_image = Command::new(format!("{ROOT}/scripts/image"));
    capture_stdout(build_image.arg(cluster.get_path("metal-csr-approver")));
    run_script(&format!(
        "cd {directory}; umoci init --layout pause; umoci new --image pause:1; umoci unpack \
         --image pause:1 bundle
         echo 'fn main() {{ loop {{ std::thread::park() }} }}' | rustc - -C \
         target-feature=+crt-static -o bundle/rootfs/pause
         umoci repack --image pause:1 bundle; umoci config --image pause:1 --config.entrypoint \
         /pause
         for image in pause metal-csr-approver; do
             tar -C $image -c . | {ctr} images import --snapshotter native --base-name \
         localhost/$image -
         done"
    ));
}

/// Provides a pod network and the `kubernetes` Service, in place of a CNI provider and kube-proxy.
fn start_pod_network(cluster: &TestCluster, host: &HostFixture) -> JoinSet<()> {
    let ipam =
        json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
    let cni_config = json!({"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "isGateway": true, "ipam": ipam});
    cluster.write_file(
        &format!("{}/cni/pods.conf", host.name),
        cni_config.to_string(),
    );
    run_script(&format!(
        "ip route add 10.244.0.0/24 via {}; ip address add 10.96.0.1/32 dev lo",
        host.v4
    ));
    let listener = RUNTIME
        .block_on(TcpListener::bind("10.96.0.1:443"))
        .unwrap();
    let (server, mut task) = (cluster.url.replace("https://", ""), JoinSet::new());
    let forward = async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            let mut server = TcpStream::connect(&server).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut pod, &mut server).await });
        }
    };
    task.spawn_on(forward, &RUNTIME);
    task
}

/// Starts kube-controller-manager, with the controllers that a Deployment needs, and
/// kube-scheduler.
fn start_control_plane(cluster: &TestCluster) -> [Process; 2] {
    let controllers = "--controllers=deployment-controller,replicaset-controller,\
                       node-lifecycle-controller,root-ca-certificate-publisher-controller";
    let mut scheduler = Command::new("kube-scheduler");
    scheduler.args([
        "--kubeconfig",
        &cluster.get_admin_kubeconfig(),
        "--leader-elect=false",
        "--secure-port=0",
    ]);
    [
        cluster.start_signer(&[controllers]),
        Process::start(scheduler),
    ]
}

/// Taints and labels the Node as a master, which lets the pods be scheduled, and waits until they
/// are ready.
fn roll_out_on_master(cluster: &TestCluster, node_name: &str) {
    cluster.run_kubectl(&[
        "taint",
        "node",
        node_name,
        "node-role.kubernetes.io/master:NoSchedule",
    ]);
    cluster.run_kubectl(&[
        "label",
        "node",
        node_name,
        "node-role.kubernetes.io/master=",
    ]);
    let rollout = cluster.run_shell(
        "kubectl rollout status deployment/metal-csr-approver --timeout 2m || ! kubectl describe \
         pods",
    );
    assert_eq!(rollout.code, 0, "{}", rollout.stdout);
}

/// A kubelet whose Node informer lags rejects the pods that select a new label. The ReplicaSet
/// replaces them, but they remain in the phase `Failed`.
fn list_running_pods(cluster: &TestCluster) -> Vec<Value> {
    let mut pods = cluster
        .api
        .list_items("/api/v1/namespaces/metal-csr-approver/pods");
    pods.retain(|pod| {
        pod["metadata"]["deletionTimestamp"].is_null() && pod["status"]["phase"] == "Running"
    });
    pods
}

#[test]
#[ignore = "needs root, a kubelet, umoci and CNI plugins"]
fn the_pods_become_ready_on_a_single_master_and_admit_a_worker() {
    let ((_network_guard, cluster), [master, worker]) =
        (start_network(), [0, 1].map(HostFixture::new_recent));
    let _control_plane = start_control_plane(&cluster);
    cluster.create_objects(master.build_ipi_objects());
    let master_machine = Machine::boot(&cluster, &master);
    load_images(&cluster, &master_machine);
    let _service = start_pod_network(&cluster, &master);
    assert_eq!(
        cluster
            .run_cli(&["approve", "--wait", "--timeout", "2m"])
            .code,
        0
    );
    // OpenShift's restricted-v2 SCC assigns a UID like this one.
    let user_patch =
        r#"{"spec": {"template": {"spec": {"securityContext": {"runAsUser": 1000680000}}}}}"#;
    cluster.run_kubectl(&[
        "patch",
        "deployment",
        "-n",
        SERVICE_ACCOUNT,
        SERVICE_ACCOUNT,
        "-p",
        user_patch,
    ]);
    roll_out_on_master(&cluster, &master.fqdn);

    cluster.create_objects(worker.build_ipi_objects());
    Machine::boot(&cluster, &worker).wait_for_certificates();
    let pods = list_running_pods(&cluster);
    assert_eq!(
        pods.len(),
        2,
        "{:#?}",
        pods.iter().map(|pod| &pod["status"]).collect::<Vec<_>>()
    );
    for pod in pods {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
        let address = pod["status"]["podIP"].as_str().unwrap();
        assert!(address.starts_with("10.244."), "{address}");
        assert!(
            Api::new(&format!("http://{address}:9797"), None)
                .try_get("/healthz")
                .is_some()
        );
    }
}

#[test]
#[ignore = "needs root, a kubelet and umoci"]
fn a_host_network_pod_admits_a_worker_with_no_cni_and_no_service_proxy() {
    let ((_network_guard, cluster), [master, worker]) =
        (start_network(), [0, 1].map(HostFixture::new_recent));
    let (host, port) = cluster
        .url
        .trim_start_matches("https://")
        .split_once(':')
        .unwrap();
    cluster.apply_chart(&[
        "--set",
        &format!("hostNetwork=true,replicas=1,apiServer.host={host},apiServer.port={port}"),
    ]);
    let _control_plane = start_control_plane(&cluster);
    cluster.create_objects(master.build_ipi_objects());
    let master_machine = Machine::boot(&cluster, &master);
    load_images(&cluster, &master_machine);
    let bootstrap_controller = cluster.start_controller(&[]);
    master_machine.wait_for_certificates();
    drop(bootstrap_controller);

    let condition =
        r#"{"status": {"conditions": [{"type": "NetworkUnavailable", "status": "True"}]}}"#;
    cluster.run_kubectl(&[
        "patch",
        "node",
        &master.fqdn,
        "--subresource=status",
        "-p",
        condition,
    ]);
    wait_until(
        "the Node is tainted not-ready and network-unavailable",
        || {
            let taints =
                cluster.api.get(&format!("/api/v1/nodes/{}", master.fqdn))["spec"]["taints"]
                    .to_string();
            taints.contains("not-ready") && taints.contains("network-unavailable")
        },
    );
    roll_out_on_master(&cluster, &master.fqdn);

    cluster.create_objects(worker.build_ipi_objects());
    Machine::boot(&cluster, &worker).wait_for_certificates();
    let pod = &list_running_pods(&cluster)[0];
    assert_eq!(pod["status"]["podIP"], master.v4);
    // Admission adds a 300-second not-ready toleration to a pod that does not tolerate the
    // NoExecute effect.
    let tolerations = pod["spec"]["tolerations"].as_array().unwrap().iter();
    let not_ready: Vec<_> = tolerations
        .filter(|toleration| toleration["key"] == "node.kubernetes.io/not-ready")
        .collect();
    assert_eq!(
        not_ready,
        [&json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists"})]
    );
}
