//! A bridge network, and kubelet machines attached to it.

use std::{
    fs,
    net::Ipv4Addr,
    path::PathBuf,
    process::Command,
    sync::{Mutex, MutexGuard, Once},
};

use fixtures::*;
use serde_json::{Value, json};

use crate::harness::*;

pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

pub fn run_script(script: &str) -> String {
    capture_stdout(Command::new("sh").args(["-ec", script]))
}

/// An OpenShift-like control plane on the bridge. The guard keeps other tests off the addresses.
pub fn start_network() -> (MutexGuard<'static, ()>, TestCluster) {
    static NETWORK_LOCK: Mutex<()> = Mutex::new(());
    static BRIDGE_SETUP: Once = Once::new();
    let guard = NETWORK_LOCK
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner);
    BRIDGE_SETUP.call_once(|| {
        assert!(
            fs::exists("/run/kernel.panic").unwrap(),
            "kubelets run only inside scripts/isolated: use scripts/test"
        );
        // Without a MAC address of its own, a bridge takes the lowest of its ports. Deleting that
        // port would disconnect the other machines until their neighbor cache entry for the gateway
        // expires.
        run_script(
            "ip link add lab address 02:00:00:00:00:01 type bridge; ip link set lab up
            ip address add 192.0.2.1/24 dev lab; ip address add 2001:db8:1::1/64 dev lab nodad",
        );
    });
    (
        guard,
        TestCluster::start_empty(GATEWAY.into())
            .with_manifests()
            .into_openshift(&Crds::Own),
    )
}

pub struct Machine {
    pub kubelet: Process,
    _containerd: Process,
    pub directory: PathBuf,
    name: String,
}

impl Machine {
    /// Boots with the bootstrap credential that every host shares.
    pub fn boot(cluster: &TestCluster, host: &HostFixture) -> Self {
        Self::boot_with_kubeconfig(
            cluster,
            host,
            &cluster.write_kubeconfig(&host.name, &cluster.url, "bootstrap"),
        )
    }

    pub fn boot_with_kubeconfig(
        cluster: &TestCluster,
        host: &HostFixture,
        bootstrap_kubeconfig: &str,
    ) -> Self {
        let HostFixture {
            name, fqdn, v4, v6, ..
        } = host;
        let directory = cluster.get_path(name);
        let root = directory.display();
        run_script(&format!(
            "mkdir -p {root}/cni; ip netns add {name}
             ip link add {name} type veth peer name eth0 netns {name}; ip link set {name} master \
             lab up
             ip -n {name} link set lo up; ip -n {name} link set eth0 up
             ip -n {name} address add {v4}/24 dev eth0; ip -n {name} address add {v6}/64 dev eth0 \
             nodad
             ip -n {name} route add default via {GATEWAY}"
        ));
        let plugins = std::env::var("CNI_PATH").unwrap_or_default();
        let containerd_config = format!(
            r#"version = 2
            root = "{root}/containerd"
            state = "{root}/state"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            grpc.address = "{root}/containerd.sock"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "localhost/pause:1"
            restrict_oom_score_adj = true
            containerd.snapshotter = "native"
            cni = {{ bin_dir = "{plugins}", conf_dir = "{root}/cni" }}"#
        );
        let build_netns_command = |program: &str, config: &str| {
            let mut command = Command::new("nsenter");
            command
                .arg(format!("--net=/run/netns/{name}"))
                .args([program, "--config", config]);
            command
        };
        let containerd = Process::start(build_netns_command(
            "containerd",
            &cluster.write_file(&format!("{name}/containerd.toml"), containerd_config),
        ));
        containerd.wait_for_log("containerd successfully booted");

        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "rotateCertificates": true, "serverTLSBootstrap": true, "nodeLeaseDurationSeconds": 8,
            "nodeStatusUpdateFrequency": "2s", "nodeStatusReportFrequency": "5m",
            "volumePluginDir": directory.join("plugins"),
            "failSwapOn": false, "failCgroupV1": false, "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
            "makeIPTablesUtilChains": false, "resolvConf": "", "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
        });
        let mut kubelet = build_netns_command(
            "kubelet",
            &cluster.write_file(&format!("{name}/kubelet.json"), config.to_string()),
        );
        kubelet.args([
            format!("--bootstrap-kubeconfig={bootstrap_kubeconfig}"),
            // Kubernetes 1.25 has no configuration key for this.
            format!("--container-runtime-endpoint=unix://{root}/containerd.sock"),
            format!("--kubeconfig={root}/pki/kubeconfig"),
            format!("--cert-dir={root}/pki"),
            format!("--root-dir={root}/kubelet"),
            format!("--hostname-override={fqdn}"),
            format!("--node-ip={v4},{v6}"),
        ]);
        Self {
            kubelet: Process::start(kubelet),
            _containerd: containerd,
            directory,
            name: name.clone(),
        }
    }

    /// Whether the kubelet has its `client` or `server` certificate.
    pub fn has_certificate(&self, kind: &str) -> bool {
        self.directory
            .join(format!("pki/kubelet-{kind}-current.pem"))
            .exists()
    }

    #[track_caller]
    pub fn wait_for_certificates(&self) {
        wait_until("the kubelet has both certificates", || {
            self.has_certificate("client") && self.has_certificate("server")
        });
    }

    pub fn format_ctr_command(&self) -> String {
        format!(
            "ctr --address {}/containerd.sock --namespace k8s.io",
            self.directory.display()
        )
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.kubelet.kill();
        let (name, ctr) = (&self.name, self.format_ctr_command());
        let script = format!(
            "for task in $({ctr} tasks list -q); do {ctr} tasks delete --force $task; done
             ip link delete {name}; ip netns delete {name}
             cut -d' ' -f2 /proc/mounts | grep '^{}/' | sort -r | xargs -r umount -l",
            self.directory.display()
        );
        drop(Command::new("sh").args(["-c", &script]).output());
    }
}

/// Waits for a pending request from this requestor, and returns its name.
#[track_caller]
pub fn wait_for_pending_csr(cluster: &TestCluster, requestor: &str) -> String {
    let is_expected =
        |csr: &Value| csr["spec"]["username"] == requestor && csr["status"]["conditions"].is_null();
    let find_csr = || {
        cluster
            .api
            .list_items(CSR_PATH)
            .into_iter()
            .find(is_expected)
    };
    wait_until(&format!("{requestor} has a pending CSR"), || {
        find_csr().is_some()
    });
    find_csr().unwrap().get_name().into()
}
