//! `credentials`. The lab's tests install its files on real hosts.

use std::{fs, path::PathBuf};

use fixtures::*;
use serde_json::{Value, json};

use crate::harness::*;

const CREDENTIAL_NAMESPACE: &str = "kube-metal-csr-approver-hosts";
const RECORD_NAMESPACE: &str = "kube-metal-csr-approver";
const ANNOTATION: &str = "metal-csr-approver/requestor";
const NODE_CLIENT_ROLE: &str = "system:certificates.k8s.io:certificatesigningrequests:nodeclient";

/// The hosts metal-0 and metal-1 on OpenShift, and the host `listed` in a policy.
struct Fixture {
    _manager: Process,
    cluster: TestCluster,
    hosts: [HostFixture; 2],
    policy: String,
    kubeconfig: String,
}

impl Fixture {
    fn start() -> Self {
        let cluster = TestCluster::start_openshift();
        let manager = cluster.start_signer(&[
            "--controllers=serviceaccount-token-controller",
            "--service-account-private-key-file=server.key",
        ]);
        let hosts = [0, 1].map(HostFixture::new_recent);
        cluster.create_objects(hosts.iter().flat_map(HostFixture::build_ipi_objects));
        let policy = cluster.write_file("policy.yaml", "hosts: [{name: listed}]");
        Self {
            _manager: manager,
            kubeconfig: cluster.get_admin_kubeconfig(),
            cluster,
            hosts,
            policy,
        }
    }

    fn run_cli(&self, line: &str) -> CommandOutput {
        let flags = ["--kubeconfig", &self.kubeconfig, "--policy", &self.policy];
        run_cli(&line.split(' ').chain(flags).collect::<Vec<_>>())
    }

    fn run_create(&self, arguments: &str) -> CommandOutput {
        let directory = self.cluster.get_path("credentials");
        let flags = format!(
            "--server {} --output-directory {}",
            self.cluster.url,
            directory.display()
        );
        self.run_cli(&format!("credentials create {arguments} {flags}"))
    }

    fn run_kubectl(&self, line: &str) -> String {
        self.cluster
            .run_kubectl(&line.split(' ').collect::<Vec<_>>())
    }

    /// Of metal-0.
    fn get_file_path(&self, name: &str) -> PathBuf {
        self.cluster
            .get_path("credentials")
            .join(NAMESPACE)
            .join("metal-0")
            .join(name)
    }

    fn read_token(&self) -> String {
        fs::read_to_string(self.get_file_path("host-token")).unwrap()
    }

    fn get_requestor(&self) -> Option<String> {
        let host = self
            .cluster
            .api
            .get(&get_object_path(&self.hosts[0].build_host()));
        host["metadata"]["annotations"][ANNOTATION]
            .as_str()
            .map(String::from)
    }

    fn connect(&self, token: &str) -> Api {
        Api::new(
            &self.cluster.url,
            Some((&self.cluster.get_path("ca.crt"), token)),
        )
    }

    fn is_accepted(&self, token: &str) -> bool {
        self.connect(token).call("GET", CSR_PATH, &Value::Null).0 == 200
    }

    /// Creates a client CSR for metal-0. The query string keeps the harness from impersonating.
    fn submit_csr(&self, token: &str, name: &str) {
        let csr = build_client_csr("worker-0").with_field("metadata", json!({"name": name}));
        self.connect(token)
            .send("POST", &format!("{CSR_PATH}?"), &csr);
    }

    /// Each as `HOST STATE`.
    fn list_states(&self) -> Vec<String> {
        let report = self.run_cli("credentials list -o json").parse_json();
        let format_entry = |entry: &Value| {
            let host = entry["host"].as_str().unwrap().rsplit('/').next().unwrap();
            format!("{host} {}", entry["state"].as_str().unwrap())
        };
        report["credentials"]
            .as_array()
            .unwrap()
            .iter()
            .map(format_entry)
            .collect()
    }

    /// Makes the commands run as an account that may list everything, and has `rules` besides.
    fn limit_user(&mut self, name: &str, rules: &[&str], last_permission: &str) {
        self.run_kubectl(&format!("create serviceaccount {name} -n default"));
        for (index, rule) in ["--verb list --resource *.*"]
            .iter()
            .chain(rules)
            .enumerate()
        {
            let role = format!("{name}-{index}");
            self.run_kubectl(&format!("create clusterrole {role} {rule}"));
            self.run_kubectl(&format!(
                "create clusterrolebinding {role} --clusterrole {role} --serviceaccount \
                 default:{name}"
            ));
        }
        let permission = format!("{last_permission} --as system:serviceaccount:default:{name}");
        self.cluster.wait_for_permission(&permission, true);
        let token = self.cluster.create_token("default", name);
        self.kubeconfig = self
            .cluster
            .write_kubeconfig(name, &self.cluster.url, &token);
    }
}

#[track_caller]
fn assert_success(output: &CommandOutput, expected: &[&str]) {
    let has_all = expected.iter().all(|text| output.stdout.contains(text));
    assert!(
        output.code == 0 && has_all,
        "expected {expected:?}: {output:?}"
    );
}

#[test]
#[ignore = "needs an API server"]
fn a_dry_run_and_each_refusal_write_nothing() {
    let fixture = Fixture::start();
    let cluster = &fixture.cluster;
    let dry_run = fixture.run_create("--all --dry-run");
    assert!(
        dry_run.code == 0 && dry_run.stdout.matches("would write").count() == 3,
        "{dry_run:?}"
    );
    assert!(
        dry_run
            .stderr
            .contains("protect no host while OpenShift's approver"),
        "{dry_run:?}"
    );
    fixture.run_kubectl(&format!(
        "create clusterrolebinding shared --group tokens --clusterrole {NODE_CLIENT_ROLE}"
    ));
    assert!(
        fixture
            .run_create("--all --dry-run")
            .stderr
            .contains("through ClusterRoleBinding \"shared\"")
    );
    fixture
        .run_create("worker-0 unknown")
        .assert_error(&["\"unknown\" matches no host"]);

    let auto_approval = "create csr --subresource nodeclient --as system:serviceaccount:any:any";
    fixture.run_kubectl(&format!(
        "create clusterrolebinding auto --group system:serviceaccounts --clusterrole \
         {NODE_CLIENT_ROLE}"
    ));
    cluster.wait_for_permission(auto_approval, true);
    fixture
        .run_create("worker-0")
        .assert_error(&["kube-controller-manager would approve", "auto"]);
    fixture.run_kubectl("delete clusterrolebinding auto");
    cluster.wait_for_permission(auto_approval, false);

    fixture.run_kubectl(&format!(
        "annotate -n {NAMESPACE} baremetalhosts metal-1 {ANNOTATION}=other"
    ));
    fixture
        .run_create("--all")
        .assert_error(&["metal-1 already declares the requestor \"other\""]);
    cluster.write_file("policy.yaml", "hosts: [{name: metal-0, requestor: entry}]");
    fixture
        .run_create("worker-0")
        .assert_error(&["metal-0 already declares the requestor \"entry\""]);
    cluster.write_file("policy.yaml", "{}");
    assert!(
        cluster
            .api
            .try_get(&format!("/api/v1/namespaces/{CREDENTIAL_NAMESPACE}"))
            .is_none()
    );

    cluster.create_namespace(CREDENTIAL_NAMESPACE);
    fixture
        .run_create("worker-0")
        .assert_error(&["was not created by this command"]);
    fixture.run_kubectl(&format!(
        "create rolebinding owner -n {CREDENTIAL_NAMESPACE} --clusterrole admin --user a"
    ));
    fixture
        .run_create("worker-0")
        .assert_error(&["RoleBinding owner"]);
    assert!(!cluster.get_path("credentials").exists() && fixture.get_requestor().is_none());
}

#[test]
#[ignore = "needs an API server"]
fn create_resumes_after_an_interruption_and_retries_throttled_calls() {
    let mut fixture = Fixture::start();
    let account = format!("{SERVICE_ACCOUNT}:{SERVICE_ACCOUNT}");
    fixture.run_kubectl(&format!(
        "create clusterrolebinding all --clusterrole cluster-admin --serviceaccount {account}"
    ));
    fixture
        .cluster
        .wait_for_permission(&format!("create namespaces {AS_APPROVER}"), true);
    let proxy = Proxy::new(&fixture.cluster);
    fixture.kubeconfig.clone_from(&proxy.kubeconfig);

    // The process is killed after it has created the namespace, and before it records its UID.
    let namespace_call = "POST /api/v1/namespaces?";
    proxy.lock_faults().stalled.push(namespace_call);
    let directory = fixture
        .cluster
        .get_path("credentials")
        .display()
        .to_string();
    let arguments = [
        "credentials",
        "create",
        "worker-0",
        "--output-directory",
        &directory,
    ];
    let flags = [
        "--kubeconfig",
        &fixture.kubeconfig,
        "--policy",
        &fixture.policy,
    ];
    let interrupted = Process::start(build_command(&[&arguments[..], &flags].concat()));
    proxy.wait_for_call(namespace_call);
    proxy.lock_faults().stalled = vec!["clusterrolebindings"];
    let namespace_path = format!("/api/v1/namespaces/{CREDENTIAL_NAMESPACE}");
    wait_until("the namespace exists", || {
        fixture.cluster.api.try_get(&namespace_path).is_some()
    });
    drop(interrupted);
    proxy.lock_faults().stalled.clear();

    // A file is in the way of metal-1's directory. The other hosts are still reported.
    fs::create_dir_all(format!("{directory}/{NAMESPACE}")).unwrap();
    let obstacle = fixture
        .cluster
        .write_file(&format!("credentials/{NAMESPACE}/metal-1"), "");
    proxy.lock_faults().throttled = vec![
        "/serviceaccounts",
        "/rolebindings",
        "/subjectaccessreviews",
        "/secrets",
    ];
    let partial = fixture.run_create("--all");
    partial.assert_error(&["metal-1 is incomplete", "the 1 host that failed"]);
    assert!(
        partial.stdout.contains("metal-0: wrote") && partial.stdout.contains("listed: wrote"),
        "{partial:?}"
    );
    assert_eq!(proxy.lock_faults().throttled, [""; 0]);
    assert_eq!(
        fixture.list_states(),
        ["listed Undeclared", "metal-0 Active", "metal-1 Undeclared"]
    );

    fs::remove_file(obstacle).unwrap();
    assert_success(
        &fixture.run_create("metal-1"),
        &["replaces the earlier one"],
    );
    assert_eq!(fixture.list_states()[2], "metal-1 Active");
}

#[test]
#[ignore = "needs an API server"]
fn a_credential_can_only_submit_requests_and_is_not_inherited_by_new_hardware() {
    let fixture = Fixture::start();
    let created = fixture.run_create("--all");
    assert_success(
        &created,
        &[
            "- name: \"listed\"\n    requestor: system:serviceaccount:",
            "sudo sh < ",
        ],
    );
    let (token, requestor) = (fixture.read_token(), fixture.get_requestor().unwrap());
    assert!(!format!("{created:?}").contains(&token));
    assert_success(&fixture.run_create("metal-0"), &["its present token"]);
    assert_eq!(fixture.read_token(), token);

    // client-go, which the kubelet uses, reads the kubeconfig and its relative tokenFile.
    let kubeconfig = fixture.get_file_path("bootstrap.kubeconfig");
    assert!(
        fixture
            .run_kubectl(&format!(
                "--kubeconfig {} auth whoami",
                kubeconfig.display()
            ))
            .contains(&requestor)
    );
    let list_rules = |account: &str| {
        let rules = fixture.run_kubectl(&format!(
            "auth can-i --list -n {CREDENTIAL_NAMESPACE} --as {account}"
        ));
        rules
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    };
    let (mut rules, common_rules) = (
        list_rules(&requestor),
        list_rules("system:serviceaccount:default:any"),
    );
    rules.retain(|rule| !common_rules.contains(rule));
    assert_eq!(
        rules,
        ["certificatesigningrequests.certificates.k8s.io [] [] [create get list watch]"]
    );
    let controller_rules = list_rules(&format!(
        "system:serviceaccount:{SERVICE_ACCOUNT}:{SERVICE_ACCOUNT}"
    ));
    assert!(
        !controller_rules
            .iter()
            .any(|rule| rule.contains("secrets") || rule.contains("serviceaccounts"))
    );

    let objects = fixture.hosts[0].build_ipi_objects();
    objects
        .iter()
        .for_each(|object| fixture.cluster.api.delete(object));
    assert!(fixture.list_states().contains(&"metal-0 Orphaned".into()));
    let warning = format!("of no host in this inventory: {NAMESPACE}/metal-0.");
    assert!(fixture.run_cli("hosts").stderr.contains(&warning));
    assert!(fixture.run_cli("diagnose").stdout.contains(&warning));

    fixture.submit_csr(&token, "scrapped");
    fixture.cluster.create_objects(objects);
    assert_success(
        &fixture.run_create("metal-0"),
        &["replaces the earlier one"],
    );
    assert_eq!(
        [token, fixture.read_token()].map(|token| fixture.is_accepted(&token)),
        [false, true]
    );
    assert_eq!(
        fixture.cluster.api.list_items(CSR_PATH),
        Vec::<Value>::new()
    );
}

#[test]
#[ignore = "needs an API server"]
fn a_revoked_host_is_held_until_it_has_a_new_credential() {
    let fixture = Fixture::start();
    let cluster = &fixture.cluster;
    assert_success(&fixture.run_create("metal-0 metal-1"), &[]);
    let (token, requestor) = (fixture.read_token(), fixture.get_requestor().unwrap());
    let controller = cluster.start_controller(&[]);
    fixture.submit_csr(&token, "admitted");
    wait_until("the request has a certificate", || {
        !cluster.get_csr("admitted")["status"]["certificate"].is_null()
    });
    let record_path = format!(
        "/api/v1/namespaces/{RECORD_NAMESPACE}/configmaps/{}",
        requestor.rsplit(':').next().unwrap()
    );
    let read_record = || cluster.api.get(&record_path)["data"].take();
    let earlier_record = read_record();

    fixture.hosts[1]
        .build_ipi_objects()
        .iter()
        .for_each(|object| cluster.api.delete(object));
    let other_csr = cluster.submit_csr(build_client_csr("worker-1"));
    let revoked = fixture.run_cli("credentials revoke worker-0 metal-1");
    assert_success(
        &revoked,
        &[
            "metal-0: revoked; all of its requests are held",
            "metal-1: revoked; it is not in",
        ],
    );
    assert!(!fixture.is_accepted(&token));
    assert_eq!(fixture.list_states(), ["metal-0 Revoked"]);
    let mut record = read_record();
    assert!(
        record
            .as_object_mut()
            .unwrap()
            .remove("revocation")
            .is_some()
    );
    assert_eq!(record, earlier_record);

    // As the API server's token cache would allow. The second name resembles another CSR's URL.
    for name in ["cached", &format!("{other_csr}?a#b")] {
        let csr = build_client_csr("worker-0").with_field("spec.username", requestor.as_str());
        cluster
            .api
            .create(&csr.with_field("metadata", json!({"name": name})));
    }
    wait_until("the request is held", || {
        controller.process.read_log().contains("CredentialRevoked")
    });
    let revocation = read_record()["revocation"].take();
    let repeated = fixture.run_cli("credentials revoke worker-0 metal-1");
    assert_success(
        &repeated,
        &[
            "metal-0: revoked at",
            "metal-1: revoked at",
            "Deleted 2 pending requests",
        ],
    );
    assert_eq!(read_record()["revocation"], revocation);
    assert_eq!(
        cluster
            .api
            .list_items(CSR_PATH)
            .iter()
            .map(Edit::get_name)
            .collect::<Vec<_>>(),
        ["admitted", &other_csr]
    );

    assert_success(
        &fixture.run_create("metal-0"),
        &["replaces the earlier one"],
    );
    assert!(!fixture.is_accepted(&token));
    fixture.submit_csr(&fixture.read_token(), "renewed");
    cluster.wait_for_approval("renewed");
}

#[test]
#[ignore = "needs an API server"]
fn no_failure_keeps_a_token_valid_that_could_be_deleted() {
    let mut fixture = Fixture::start();
    assert_success(&fixture.run_create("metal-0 metal-1"), &[]);
    let requestor = fixture.get_requestor().unwrap();
    let account = requestor.rsplit(':').next().unwrap();
    let rule =
        format!("--verb delete --resource serviceaccounts,secrets --resource-name {account}");
    fixture.limit_user("revoker", &[&rule], &format!("delete secrets/{account}"));

    let output = fixture.run_cli("credentials revoke metal-1 metal-0 listed");
    output.assert_error(&[
        "cannot revoke openshift-machine-api/metal-1",
        "metal-0, but its requests are not held",
    ]);
    assert!(
        output
            .stdout
            .contains("listed: has no credential; it declares no requestor"),
        "{output:?}"
    );
    assert_eq!(fixture.list_states(), ["metal-0 Missing", "metal-1 Active"]);
}
