//! A real etcd, kube-apiserver and signer, in a temporary directory.

use std::{
    fs,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::Command,
};

use fixtures::{BOOTSTRAPPER, BOOTSTRAPPER_GROUP, Edit, NAMESPACE, generate_key};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Api, CSR_PATH, Crds, IPI_KINDS, Process, capture_stdout, find_free_port, get_etcd_key,
    wait_until,
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_metal-csr-approver");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The shipped service account, and its namespace.
pub const SERVICE_ACCOUNT: &str = "metal-csr-approver";
pub const AS_APPROVER: &str = "--as system:serviceaccount:metal-csr-approver:metal-csr-approver";
/// In the API server's certificate. Only a CONNECT proxy of the harness resolves it.
pub const API_HOSTNAME: &str = "api.cluster.invalid";

pub struct TestCluster {
    pub api: Api,
    pub url: String,
    pub etcd_url: String,
    pub server: Process,
    pub etcd: Process,
    pub directory: TempDir,
}

fn write_credentials(directory: &TempDir, address: IpAddr) {
    let write = |name, text: String| fs::write(directory.path().join(name), text).unwrap();
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, "lab CA");
    let ca = CertifiedIssuer::self_signed(params, generate_key()).unwrap();
    let key = generate_key();
    let server_names =
        [&address.to_string(), "10.96.0.1", "0.0.0.0", API_HOSTNAME].map(String::from);
    let server = CertificateParams::new(server_names)
        .unwrap()
        .signed_by(&key, &ca)
        .unwrap();
    write("ca.crt", ca.pem());
    write("ca.key", ca.key().serialize_pem());
    write("server.crt", server.pem());
    write("server.key", key.serialize_pem());
    write(
        "tokens.csv",
        format!("admin,admin,1,system:masters\nbootstrap,{BOOTSTRAPPER},2,{BOOTSTRAPPER_GROUP}\n"),
    );
}

/// Replaces each controller name in `flag` with its alias, the only name that Kubernetes 1.25
/// knows.
fn use_controller_aliases(flag: &str) -> String {
    let aliases = [
        ("certificatesigningrequest-approving", "csrapproving"),
        ("deployment", "deployment"),
        ("disruption", "disruption"),
        ("node-lifecycle", "nodelifecycle"),
        ("replicaset", "replicaset"),
        ("root-ca-certificate-publisher", "root-ca-cert-publisher"),
        ("serviceaccount-token", "serviceaccount-token"),
    ];
    aliases.iter().fold(flag.into(), |flag, (name, alias)| {
        flag.replace(&format!("{name}-controller"), alias)
    })
}

impl TestCluster {
    /// An API server with nothing installed.
    pub fn start_empty(address: IpAddr) -> Self {
        let directory = TempDir::new().unwrap();
        write_credentials(&directory, address);
        let [etcd_url, peer_url] =
            [(); 2].map(|()| format!("http://127.0.0.1:{}", find_free_port()));
        let mut etcd = Command::new("etcd");
        etcd.current_dir(&directory).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--listen-peer-urls",
            &peer_url,
        ]);
        etcd.args([
            "--listen-client-urls",
            &etcd_url,
            "--advertise-client-urls",
            &etcd_url,
        ]);
        let etcd = Process::start(etcd);
        let socket = SocketAddr::new(address, find_free_port());
        let mut server = Command::new("kube-apiserver");
        server.current_dir(&directory).args([
            &format!("--etcd-servers={etcd_url}"),
            &format!("--bind-address={address}"),
            &format!("--secure-port={}", socket.port()),
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--enable-bootstrap-token-auth",
            "--service-account-issuer=https://lab.example",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            // With these two it needs no route, and nothing is ever sent to that address.
            "--endpoint-reconciler-type=none",
            "--advertise-address=192.0.2.1",
        ]);
        let url = format!("https://{socket}");
        let api = Api::new(&url, Some((&directory.path().join("ca.crt"), "admin")));
        let cluster = Self {
            api,
            url,
            etcd_url,
            server: Process::start(server),
            etcd,
            directory,
        };
        cluster.wait_until_ready();
        cluster.api.create(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "bootstrap"},
            "roleRef": {"kind": "ClusterRole", "name": "system:node-bootstrapper"},
            "subjects": [{"kind": "Group", "name": BOOTSTRAPPER_GROUP}, {"kind": "Group", "name": "system:bootstrappers"}],
        }));
        cluster.wait_for_permission(
            &format!("create csr --as user --as-group {BOOTSTRAPPER_GROUP}"),
            true,
        );
        // `/readyz` does not wait for these.
        for path in [
            "/api/v1/namespaces/default",
            "/api/v1/namespaces/kube-node-lease",
        ] {
            wait_until(&format!("{path} exists"), || {
                cluster.api.try_get(path).is_some()
            });
        }
        cluster
    }

    /// The authorizer's cache lags behind a change to a role or a binding. `arguments` are for
    /// `kubectl auth can-i`.
    #[track_caller]
    pub fn wait_for_permission(&self, arguments: &str, is_allowed: bool) {
        let expected = if is_allowed { "yes" } else { "no" };
        let is_current = || {
            self.run_shell(&format!("kubectl auth can-i {arguments}"))
                .stdout
                .starts_with(expected)
        };
        wait_until(
            &format!("the answer for `{arguments}` is {expected}"),
            is_current,
        );
    }

    /// With the shipped manifests, and no CRD.
    pub fn start_with_manifests() -> Self {
        Self::start_empty(Ipv4Addr::LOCALHOST.into()).with_manifests()
    }

    pub fn with_manifests(self) -> Self {
        self.create_namespace(NAMESPACE);
        self.run_kubectl(&["apply", "-f", &format!("{ROOT}/manifests/records")]);
        self.run_kubectl(&["apply", "-k", &format!("{ROOT}/manifests")]);
        self.wait_for_permission(&format!("list nodes {AS_APPROVER}"), true);
        self
    }

    /// Applies the chart as rendered with these values.
    pub fn apply_chart(&self, values: &[&str]) {
        let directory = self
            .get_path(&format!("chart-{}", find_free_port()))
            .display()
            .to_string();
        capture_stdout(
            Command::new(format!("{ROOT}/scripts/render"))
                .arg(&directory)
                .args(values),
        );
        let records_directory = format!("{directory}/records");
        if std::path::Path::new(&records_directory).is_dir() {
            self.run_kubectl(&["apply", "-f", &records_directory]);
        }
        self.run_kubectl(&["apply", "-k", &directory]);
    }

    /// With the CRDs, the DNS and the Infrastructure of an installer-provisioned cluster.
    pub fn into_openshift(self, crds: &Crds) -> Self {
        self.install_crds(crds, IPI_KINDS);
        self.create_objects(fixtures::build_openshift_config());
        self
    }

    pub fn start_openshift() -> Self {
        Self::start_with_manifests().into_openshift(&Crds::Own)
    }

    pub fn wait_until_ready(&self) {
        wait_until("the API server is ready", || {
            self.api.try_get("/readyz").is_some()
        });
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Writes a file into the cluster's directory, and returns its path.
    pub fn write_file(&self, name: &str, text: impl AsRef<[u8]>) -> String {
        fs::write(self.get_path(name), text).unwrap();
        self.get_path(name).display().to_string()
    }

    pub fn write_kubeconfig(&self, name: &str, url: &str, token: &str) -> String {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": self.get_path("ca.crt")}}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": SERVICE_ACCOUNT}}],
        });
        self.write_file(&format!("{name}.kubeconfig"), config.to_string())
    }

    pub fn get_admin_kubeconfig(&self) -> String {
        let path = self.get_path("admin.kubeconfig");
        // A running program may be reading it.
        if path.exists() {
            path.display().to_string()
        } else {
            self.write_kubeconfig("admin", &self.url, "admin")
        }
    }

    pub fn create_token(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        self.api.send("POST", &path, &json!({"spec": {}}))["status"]["token"]
            .as_str()
            .unwrap()
            .into()
    }

    /// With exactly the shipped permissions.
    pub fn create_approver_kubeconfig(&self) -> String {
        self.write_kubeconfig(
            &find_free_port().to_string(),
            &self.url,
            &self.create_token(SERVICE_ACCOUNT, SERVICE_ACCOUNT),
        )
    }

    pub fn run_kubectl(&self, args: &[&str]) -> String {
        let mut kubectl = Command::new("kubectl");
        capture_stdout(
            kubectl
                .env("KUBECONFIG", self.get_admin_kubeconfig())
                .env("HOME", self.directory.path())
                .args(args),
        )
    }

    pub fn create_namespace(&self, name: &str) {
        self.api
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }

    pub fn create_objects(&self, objects: impl IntoIterator<Item = Value>) {
        objects
            .into_iter()
            .for_each(|object| self.api.create(&object));
    }

    /// Creates `csr` as its requestor, and returns its name.
    pub fn submit_csr(&self, csr: Value) -> String {
        let name = csr.get_name().into();
        self.create_objects([csr]);
        name
    }

    pub fn get_csr(&self, name: &str) -> Value {
        self.api.get(&format!("{CSR_PATH}/{name}"))
    }

    pub fn is_approved(&self, name: &str) -> bool {
        self.get_csr(name)["status"]["conditions"][0]["type"] == "Approved"
    }

    #[track_caller]
    pub fn wait_for_approval(&self, name: &str) {
        wait_until(&format!("{name} is approved"), || self.is_approved(name));
    }

    /// kube-controller-manager with the signer. A further `--controllers` flag adds to it.
    pub fn start_signer(&self, flags: &[&str]) -> Process {
        let mut manager = Command::new("kube-controller-manager");
        manager.current_dir(&self.directory).args([
            &format!("--kubeconfig={}", self.get_admin_kubeconfig()),
            "--controllers=csrsigning",
            "--cluster-signing-cert-file=ca.crt",
            "--cluster-signing-key-file=ca.key",
            "--root-ca-file=ca.crt",
            "--node-monitor-period=1s",
            "--leader-elect=false",
            "--secure-port=0",
        ]);
        manager.args(flags.iter().copied().map(use_controller_aliases));
        Process::start(manager)
    }

    /// Deletes every key under `/registry/DIRECTORY/`, in one call.
    pub fn delete_from_etcd(&self, directory: &str) {
        // `0` is the byte after `/`.
        let [key, range_end] = ['/', '0'].map(|last| {
            data_encoding::BASE64.encode(format!("/registry/{directory}{last}").as_bytes())
        });
        Api::new(&self.etcd_url, None).send(
            "POST",
            "/v3/kv/deleterange",
            &json!({"key": key, "range_end": range_end}),
        );
    }

    /// Deletes all CSRs and admission records, so that no host is claimed.
    pub fn delete_csrs_and_records(&self) {
        self.delete_from_etcd("certificatesigningrequests");
        self.delete_from_etcd("configmaps/kube-metal-csr-approver");
    }

    /// Writes straight into etcd, which is fast and keeps old timestamps.
    pub fn write_to_etcd(&self, objects: &[Value]) {
        let (etcd, base64) = (Api::new(&self.etcd_url, None), |text: String| {
            data_encoding::BASE64.encode(text.as_bytes())
        });
        for batch in objects.chunks(50) {
            let build_put = |object: &Value| {
                let value = object
                    .clone()
                    .with_field("metadata.uid", get_etcd_key(object))
                    .to_string();
                json!({"requestPut": {"key": base64(get_etcd_key(object)), "value": base64(value)}})
            };
            etcd.send(
                "POST",
                "/v3/kv/txn",
                &json!({"success": batch.iter().map(build_put).collect::<Vec<_>>()}),
            );
        }
    }
}
