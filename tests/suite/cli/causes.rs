//! The causes of `diagnose` that hold no CSR, and advice that depends on the distribution.

use data_encoding::BASE64;
use fixtures::*;
use rules::model::{
    admission_record::{RECORD_NAMESPACE, format_record_name},
    csr::CLIENT_SIGNER,
    node::UNINITIALIZED_TAINT,
};
use serde_json::{Value, json};

use crate::harness::*;

const LISTED_HOST: &str = "hosts: [{name: cp-0, addresses: [192.0.2.20]}]";
/// The latest time in each dump.
const NOW_MINUTE: i64 = 60;

struct Diagnosis {
    causes: Vec<Value>,
    exit_code: i32,
    stderr: String,
}

impl Diagnosis {
    #[track_caller]
    fn assert_causes(&self, expected_codes: &[&str], expected_texts: &[&str]) -> &Self {
        let codes: Vec<&str> = self
            .causes
            .iter()
            .map(|cause| cause["code"].as_str().unwrap())
            .collect();
        let text = format!("{:#}", json!(self.causes));
        assert_eq!(codes, expected_codes, "{text}");
        for expected in expected_texts {
            assert!(text.contains(expected), "missing {expected}: {text}");
        }
        self
    }

    #[track_caller]
    fn assert_omits(&self, unexpected_texts: &[&str]) {
        let text = format!("{:#}{}", json!(self.causes), self.stderr);
        for unexpected in unexpected_texts {
            assert!(
                !text.contains(unexpected),
                "unexpected {unexpected}: {text}"
            );
        }
    }
}

fn run_command(command: &str, objects: &[Value], policy: &str) -> CommandOutput {
    let policy_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&policy_file, policy).unwrap();
    let clock = build_object(
        "coordination.k8s.io/v1",
        "Lease",
        "clock",
        after_minutes(NOW_MINUTE),
    )
    .with_field("metadata.namespace", "kube-node-lease");
    let dump = build_list(&[objects, &[clock]].concat()).to_string();
    let policy_path = policy_file.path().to_str().unwrap();
    let arguments = [
        command,
        "--from",
        "-",
        "-o",
        "json",
        "--policy",
        policy_path,
    ];
    CommandOutput::capture(&mut build_command(&arguments), dump.as_bytes())
}

fn diagnose(objects: &[Value], policy: &str) -> Diagnosis {
    let output = run_command("diagnose", objects, policy);
    let causes = output.parse_json()["causes"].as_array().unwrap().clone();
    Diagnosis {
        causes,
        exit_code: output.code,
        stderr: output.stderr,
    }
}

fn diagnose_openshift(objects: &[Vec<Value>]) -> Diagnosis {
    diagnose(&[build_openshift_config(), objects.concat()].concat(), "{}")
}

fn build_listed_node() -> Value {
    build_node("cp-0", START, &["192.0.2.20"])
}

fn at_minute(csr: Value, minute: i64) -> Value {
    with_creation_time(csr, after_minutes(minute))
}

fn mark_issued(csr: Value) -> Value {
    with_condition(csr, "Approved").with_field("status.certificate", "eA==")
}

fn mark_rejected(csr: Value, condition_type: &str, reason: &str) -> Value {
    with_condition(csr, condition_type)
        .with_field("status.conditions.0.reason", reason)
        .with_field("status.conditions.0.message", "see the \x1b[2J log")
}

fn mark_not_ready(node: Value, since_minute: i64) -> Value {
    node.with_field("status.conditions.0.status", "False")
        .with_field(
            "status.conditions.0.lastTransitionTime",
            after_minutes(since_minute),
        )
        .with_field("status.conditions.0.message", "no CNI configuration file")
}

fn build_token_csr(node: &str, token_id: &str) -> Value {
    with_requestor(
        build_client_csr(node),
        &format!("system:bootstrap:{token_id}"),
    )
}

fn build_binding(role: &str, group: &str) -> Value {
    build_object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        role,
        START,
    )
    .with_field(
        "roleRef",
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}),
    )
    .with_field("subjects", json!([{"kind": "Group", "name": group}]))
}

/// A Machine of a provider without BareMetalHosts, and its KubeadmConfig with the token `aaaaaa`.
fn build_token_machine() -> Vec<Value> {
    let objects = HostFixture::new(0).build_kubeadm_objects("v1beta2", "aaaaaa.0123456789abcdef");
    let machine = objects[1]
        .clone()
        .with_field("spec.infrastructureRef.kind", "ExampleMachine")
        .with_field(
            "status.addresses",
            json!([{"type": "InternalIP", "address": "192.0.2.20"}]),
        );
    vec![machine, objects[3].clone()]
}

fn build_cluster() -> Value {
    build_object("cluster.x-k8s.io/v1beta2", "Cluster", "lab", START)
        .with_field("metadata.namespace", NAMESPACE)
}

#[test]
fn a_healthy_cluster_in_mid_join_has_no_cause() {
    let [joined, starting, renewing] = [0, 1, 2].map(HostFixture::new);
    let new_node = build_node(&starting.fqdn, after_minutes(NOW_MINUTE - 1), &[])
        .with_field("spec.taints", json!([{"key": UNINITIALIZED_TAINT}]));
    let csrs = vec![
        mark_issued(joined.build_client_csr()),
        mark_issued(joined.build_serving_csr()),
        mark_issued(at_minute(starting.build_client_csr(), NOW_MINUTE - 1)),
        at_minute(build_plugin_csr(&starting.fqdn), NOW_MINUTE),
        at_minute(
            build_renewal_csr(&renewing.fqdn, &renewing.fqdn),
            NOW_MINUTE,
        ),
        mark_rejected(build_client_csr("laptop"), "Denied", "KubectlDeny"),
        mark_rejected(
            at_minute(build_client_csr(&joined.fqdn), 40),
            "Denied",
            "KubectlDeny",
        ),
        with_requestor(
            build_serving_csr("database.svc", &["database.svc"]),
            "operator",
        ),
    ];
    let nodes = vec![
        joined.build_node(),
        mark_not_ready(new_node, NOW_MINUTE - 1),
        renewing.build_node(),
    ];
    let inventory = [joined, starting, renewing]
        .map(|host| host.build_ipi_objects())
        .concat();
    diagnose_openshift(&[inventory, nodes, csrs]).assert_causes(&[], &[]);
}

#[test]
fn nodes_of_a_cluster_without_serving_certificates_have_no_cause() {
    let objects = [
        build_listed_node(),
        mark_issued(at_minute(build_token_csr("cp-0", "aaaaaa"), 0)),
    ];
    for policy in ["{}", LISTED_HOST] {
        diagnose(&objects, policy).assert_causes(&[], &[]);
    }
}

#[test]
fn pending_renewals_name_the_binding_or_the_controller_manager() {
    let renewals =
        [20, 35, NOW_MINUTE].map(|minute| at_minute(build_renewal_csr("cp-0", "cp-0"), minute));
    let diagnose_with = |objects: &[Value]| {
        diagnose(
            &[&renewals[..], &[build_listed_node()], objects].concat(),
            LISTED_HOST,
        )
    };
    let codes = ["RenewalNotApproved"];
    let diagnosis = diagnose_with(&[]);
    diagnosis.assert_causes(
        &codes,
        &[
            "3 CSRs for cp-0",
            "selfnodeclient",
            "kube-controller-manager",
        ],
    );
    assert_eq!(diagnosis.exit_code, 0);

    let default_binding = build_binding("system:basic-user", "system:authenticated");
    diagnose_with(&[default_binding]).assert_causes(&codes, &["kubectl create clusterrolebinding"]);
    let role = "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient";
    diagnose_with(&[build_binding(role, "system:nodes")])
        .assert_causes(&codes, &["kubectl get pods -n kube-system"])
        .assert_omits(&["create clusterrolebinding"]);
    diagnose_with(&[mark_issued(at_minute(
        build_renewal_csr("cp-0", "cp-0"),
        50,
    ))])
    .assert_causes(&[], &[]);
}

#[test]
fn a_renewal_for_another_name_explains_both_names() {
    let objects = [
        mark_unreachable(build_listed_node(), after_minutes(5)),
        build_renewal_csr("cp-1", "cp-0"),
    ];
    diagnose(&objects, LISTED_HOST)
        .assert_causes(&["RenewalForAnotherName"], &["cp-1", "system:node:cp-0"]);
}

#[test]
fn a_rejection_is_quoted_with_our_verdict() {
    let diagnose_csrs =
        |csrs: &[Value]| diagnose(&[csrs, &[build_listed_node()]].concat(), LISTED_HOST);
    let build_csr = |address| build_serving_csr("cp-0", &["cp-0", address]);
    let denied = mark_rejected(build_csr("192.0.2.20"), "Denied", "LookupFailed");
    diagnose_csrs(std::slice::from_ref(&denied))
        .assert_causes(
            &["Denied"],
            &["LookupFailed", "see the", "We would approve it"],
        )
        .assert_omits(&["\\u001b"]);
    diagnose_csrs(&[mark_rejected(
        build_csr("192.0.2.99"),
        "Denied",
        "LookupFailed",
    )])
    .assert_causes(&["Denied"], &["We would hold it", "192.0.2.99"]);
    diagnose_csrs(&[mark_rejected(
        build_csr("192.0.2.20"),
        "Failed",
        "SignerValidationFailure",
    )])
    .assert_causes(&["Failed"], &["the signer", "SignerValidationFailure"]);
    diagnose_csrs(&[denied, mark_issued(at_minute(build_csr("192.0.2.20"), 14))])
        .assert_causes(&[], &[]);

    let host = HostFixture::new(0);
    let denied_client = mark_rejected(host.build_client_csr(), "Denied", "NotAllowed");
    diagnose_openshift(&[host.build_ipi_objects(), vec![denied_client]]).assert_causes(
        &["Denied"],
        &["metal-0", "NotAllowed", "We would approve it"],
    );
}

#[test]
fn a_serving_csr_from_a_user_that_is_no_node_is_a_cause() {
    let csr = with_requestor(build_serving_csr("cp-0", &["cp-0"]), "kubernetes-admin");
    diagnose(&[build_listed_node(), csr], LISTED_HOST)
        .assert_causes(&["RequestorNotNode"], &["cp-0", "kubernetes-admin"]);
}

#[test]
fn a_csr_that_is_left_to_another_approver_is_a_cause_once_it_stalls() {
    let host = HostFixture::new(0);
    for (minute, expected_codes) in [(11, &["SwitchedOff"][..]), (NOW_MINUTE, &[])] {
        let objects = [
            host.build_ipi_objects(),
            vec![at_minute(host.build_client_csr(), minute)],
        ]
        .concat();
        diagnose(
            &objects,
            &format!("{{approveClient: false, domains: [{DOMAIN}]}}"),
        )
        .assert_causes(expected_codes, &[]);
    }
}

#[test]
fn a_node_that_cannot_request_a_serving_certificate_is_a_cause() {
    let node = build_node("cp-0", START, &[]);
    let tainted = node
        .clone()
        .with_field("spec.taints", json!([{"key": UNINITIALIZED_TAINT}]));
    for policy in ["{}", LISTED_HOST] {
        diagnose(std::slice::from_ref(&node), policy)
            .assert_causes(&["NodeWithoutAddress"], &["cp-0", "--node-ip"]);
        diagnose(std::slice::from_ref(&tainted), policy)
            .assert_causes(&["NodeUninitialized"], &[UNINITIALIZED_TAINT]);
    }
    let host = HostFixture::new(0);
    diagnose_openshift(&[
        host.build_ipi_objects(),
        vec![host.build_node(), mark_issued(host.build_client_csr())],
    ])
    .assert_causes(&["NoServingCsr"], &["serverTLSBootstrap"]);
}

#[test]
fn an_invalid_explanatory_field_changes_no_verdict() {
    let host = HostFixture::new(0);
    let node = mark_unreachable(host.build_node(), after_minutes(20))
        .with_field("spec.taints", "invalid")
        .with_field("status.nodeInfo.osImage", 1);
    let cluster = build_cluster().with_field("spec.paused", "invalid");
    let objects = [
        build_openshift_config(),
        host.build_ipi_objects(),
        vec![node, cluster, at_minute(host.build_client_csr(), 50)],
    ];
    let policy = format!("recoverUntil: '{}'", after_minutes(NOW_MINUTE));
    assert_eq!(
        run_command("approve", &objects.concat(), &policy).parse_json()["requests"][0]["verdict"],
        "approve"
    );
}

#[test]
fn a_node_that_is_not_ready_is_shown_with_its_network_plugins_csr() {
    let host = HostFixture::new(0);
    let (node, csr) = (
        mark_not_ready(host.build_node(), 12),
        at_minute(build_plugin_csr(&host.fqdn), 13),
    );
    diagnose_openshift(&[host.build_ipi_objects(), vec![node.clone(), csr.clone()]]).assert_causes(
        &["NetworkPluginCsrPending"],
        &[
            "no CNI configuration file",
            "system:ovn-node:worker-0",
            csr.get_name(),
        ],
    );
    diagnose_openshift(&[host.build_ipi_objects(), vec![node]])
        .assert_causes(&["NodeNotReady"], &["no CNI"]);
    diagnose_openshift(&[host.build_ipi_objects(), vec![host.build_node(), csr]])
        .assert_causes(&[], &[]);
}

#[test]
fn nodes_under_an_untrusted_domain_will_have_their_renewals_held() {
    let hosts = [0, 1].map(|index| HostFixture {
        fqdn: format!("worker-{index}.dhcp.example"),
        ..HostFixture::new(index)
    });
    let objects = hosts.map(|host| [host.build_ipi_objects(), vec![host.build_node()]].concat());
    let diagnosis = diagnose_openshift(&objects);
    diagnosis.assert_causes(
        &["UntrustedDomain"],
        &[
            "--domain dhcp.example",
            "will be held",
            "metal-0",
            "metal-1",
        ],
    );
    assert_eq!(diagnosis.exit_code, 0);
    diagnose_openshift(&objects[..1])
        .assert_causes(&["UntrustedDomain"], &["names=worker-0.dhcp.example"]);
    diagnose(
        &[build_openshift_config(), objects.concat()].concat(),
        "domains: [dhcp.example]",
    )
    .assert_causes(&[], &[]);
}

#[test]
fn a_predicted_hold_offers_only_a_declaration_that_takes_nothing_from_another_host() {
    let [host, neighbor] = [0, 1].map(HostFixture::new);
    let diagnose_address = |address| {
        let nodes = vec![
            build_node(&host.fqdn, after_minutes(12), &[address]),
            neighbor.build_node(),
        ];
        diagnose_openshift(&[
            host.build_ipi_objects(),
            neighbor.build_ipi_objects(),
            nodes,
        ])
    };
    diagnose_address("192.0.2.99").assert_causes(
        &["AddressNotInInventory"],
        &["will be held", "addresses=192.0.2.99"],
    );
    diagnose_address(&neighbor.v4)
        .assert_causes(&["AddressOfAnotherHost"], &["will be held"])
        .assert_omits(&["annotate"]);
}

#[test]
fn a_csr_with_a_machines_own_token_belongs_to_that_machine() {
    let objects = [
        build_token_machine(),
        vec![build_token_csr("bm-1234", "aaaaaa")],
    ]
    .concat();
    diagnose(&objects, "{}").assert_causes(&["NoMatchingHost"], &["bm-1234", "capi-metal-0"]);
    assert_eq!(
        run_command("hosts", &objects, "{}").parse_json()["hosts"][0]["progress"],
        "Held"
    );

    let policy = format!(
        "hosts: [{{name: bm-1234, addresses: [192.0.2.30], joinUntil: '{}'}}]",
        after_minutes(90)
    );
    diagnose(&objects, &policy)
        .assert_causes(
            &["RequestorOfAnotherHost"],
            &["may be one machine", "capi-metal-0"],
        )
        .assert_omits(&["leaked"]);
}

#[test]
fn an_expired_join_token_is_created_again() {
    diagnose(&build_token_machine(), "{}")
        .assert_causes(&["NoCsr"], &["kubeadm token create", "cloud-init"])
        .assert_omits(&["Ignition"]);
    diagnose(
        &[
            build_token_machine(),
            vec![build_token_csr("capi-metal-0", "bbbbbb")],
        ]
        .concat(),
        "{}",
    )
    .assert_causes(&["WrongRequestor"], &["kubeadm token create", "kc-metal-0"])
    .assert_omits(&["0123456789abcdef", "window"]);
}

#[test]
fn a_host_that_returned_under_another_name_is_one_cause() {
    let host = HostFixture::new(0);
    let old_node = mark_unreachable(host.build_node(), after_minutes(30));
    let new_node = build_node("fedora", after_minutes(40), &[&host.v4]);
    let csr = at_minute(build_serving_csr("fedora", &["fedora", &host.v4]), 41);
    for inventory in [host.build_ipi_objects(), Vec::new()] {
        for csrs in [vec![csr.clone()], Vec::new()] {
            diagnose_openshift(&[
                inventory.clone(),
                vec![old_node.clone(), new_node.clone()],
                csrs,
            ])
            .assert_causes(&["HostRenamed"], &["fedora", &host.fqdn, &host.v4]);
        }
    }
    let older_node = build_node("fedora", START, &[&host.v4]);
    diagnose(&[old_node, older_node], "{}").assert_causes(&["NodeUnreachable"], &[]);
}

#[test]
fn a_paused_cluster_gets_no_declaration() {
    let machine = build_token_machine()[0]
        .clone()
        .with_field("status", json!({}));
    let node = build_node("capi-metal-0", after_minutes(12), &["192.0.2.20"]);
    let csr = build_serving_csr("capi-metal-0", &["192.0.2.20"]);
    let paused_cluster = build_cluster().with_field("spec.paused", true);
    let paused_machine = machine.clone().with_field(
        "metadata.annotations",
        json!({"cluster.x-k8s.io/paused": ""}),
    );
    for (inventory, code) in [
        ([paused_cluster, machine.clone()], "ClusterPaused"),
        ([build_cluster(), paused_machine], "ClusterPaused"),
        ([build_cluster(), machine], "MachineNotReconciled"),
    ] {
        for objects in [vec![node.clone(), csr.clone()], vec![node.clone()]] {
            let objects = [&inventory[..], &objects].concat();
            diagnose(&objects, "{}")
                .assert_causes(&[code], &["capi-metal-0"])
                .assert_omits(&["annotate"]);
            assert!(
                !run_command("approve", &objects, "{}")
                    .stdout
                    .contains("annotate")
            );
        }
    }
}

#[test]
fn a_moved_cluster_names_the_namespace_of_its_machines() {
    let node = build_listed_node().with_field(
        "metadata.annotations",
        json!({"cluster.x-k8s.io/cluster-namespace": "edge"}),
    );
    for csr in [
        build_serving_csr("cp-0", &["192.0.2.20"]),
        build_token_csr("worker-0", "aaaaaa"),
    ] {
        diagnose(&[node.clone(), csr], "{}").assert_causes(
            &["MachineNotRead"],
            &["edge", "--inventory-kubeconfig", "clusterctl move"],
        );
    }
}

#[test]
fn advice_names_the_tools_of_the_distribution() {
    let host = HostFixture::new(0);
    let unreachable_node = mark_unreachable(build_listed_node(), after_minutes(5));
    diagnose(std::slice::from_ref(&unreachable_node), "{}")
        .assert_causes(&["NodeUnreachable"], &["bootstrap-kubelet.conf"]);
    let talos_node = unreachable_node.with_field("status.nodeInfo.osImage", "Talos (v1.11.0)");
    diagnose(&[talos_node], "{}")
        .assert_causes(&["NodeUnreachable"], &[])
        .assert_omits(&["kubeadm", "BareMetalHost", "oc get"]);
    diagnose_openshift(&[host.build_ipi_objects()]).assert_causes(&["NoCsr"], &["Ignition"]);

    let provisioning = host
        .build_host()
        .with_field("status.provisioning.state", "provisioning");
    diagnose_openshift(&[vec![provisioning]])
        .assert_causes(&["NotProvisioned"], &["provisioning"])
        .assert_omits(&["power"]);

    let objects = [
        host.build_ipi_objects(),
        vec![host.build_node(), at_minute(build_client_csr("laptop"), 50)],
    ];
    diagnose_openshift(&objects).assert_causes(
        &["NoMatchingHost"],
        &["--inventory-namespace openshift-cluster-api"],
    );
}

#[test]
fn an_ml_dsa_key_is_named_with_the_kubelets_setting() {
    const ML_DSA_65_OID: [u8; 11] = [6, 9, 0x60, 0x86, 0x48, 1, 0x65, 3, 4, 3, 18];
    const EC_PUBLIC_KEY_OID: [u8; 9] = [6, 7, 0x2a, 0x86, 0x48, 0xce, 0x3d, 2, 1];
    /// Fills the rest of the AlgorithmIdentifier, so that no length changes.
    const PARAMETERS: [u8; 8] = [4, 6, 0, 0, 0, 0, 0, 0];
    let host = HostFixture::new(0);
    for (csr, setting) in [
        (host.build_client_csr(), "clientCertificateKeyAlgorithm"),
        (host.build_serving_csr(), "serverCertificateKeyAlgorithm"),
    ] {
        let sans: &[&str] = if csr["spec"]["signerName"] == CLIENT_SIGNER {
            &[]
        } else {
            &[&host.v4]
        };
        let mut der = build_kubelet_params(&host.fqdn, sans)
            .serialize_request(&*KEY)
            .unwrap()
            .der()
            .to_vec();
        let start = der
            .windows(EC_PUBLIC_KEY_OID.len())
            .position(|bytes| bytes == EC_PUBLIC_KEY_OID)
            .unwrap();
        let algorithm = [&ML_DSA_65_OID[..], &PARAMETERS].concat();
        der[start..start + algorithm.len()].copy_from_slice(&algorithm);
        let pem = format!(
            "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----",
            BASE64.encode(&der)
        );
        let nodes = if sans.is_empty() {
            Vec::new()
        } else {
            vec![host.build_node()]
        };
        diagnose_openshift(&[
            host.build_ipi_objects(),
            nodes,
            vec![csr.with_field("spec.request", BASE64.encode(pem.as_bytes()))],
        ])
        .assert_causes(&["UnsupportedKey"], &["ML-DSA-65", setting])
        .assert_omits(&["No kubelet"]);
    }
}

#[test]
fn an_address_that_is_both_listed_and_reserved_is_named_so() {
    let policy = format!("{LISTED_HOST}\nreservedAddresses: [192.0.2.20]");
    let objects = [
        build_listed_node(),
        build_serving_csr("cp-0", &["192.0.2.20"]),
    ];
    diagnose(&objects, &policy).assert_causes(
        &["ReservedAddress"],
        &["both listed", "remove it from reservedAddresses"],
    );
    assert!(
        run_command("hosts", &objects, &policy)
            .stdout
            .contains("is also reserved by policy")
    );
}

#[test]
fn a_revoked_credential_is_shown_until_it_is_replaced() {
    let policy = "hosts: [{name: cp-0, addresses: [192.0.2.20], requestor: own}]";
    let revocation = json!({"requestor": "own", "time": after_minutes(20)});
    let build_objects = |revocation: &Value| {
        let record = build_object("v1", "ConfigMap", &format_record_name("cp-0"), START)
            .with_field("metadata.namespace", RECORD_NAMESPACE)
            .with_field(
                "data",
                json!({"formatVersion": "1", "host": "cp-0", "revocation": revocation.to_string()}),
            );
        [build_listed_node(), record]
    };
    diagnose(&build_objects(&revocation), policy)
        .assert_causes(&["CredentialRevoked"], &["cp-0", "was revoked"]);
    assert!(
        run_command("hosts", &build_objects(&revocation), policy)
            .stdout
            .contains("was revoked")
    );
    diagnose(
        &build_objects(&revocation.with_field("until", after_minutes(30))),
        policy,
    )
    .assert_causes(&[], &[]);
}

#[test]
fn a_certificate_without_a_node_is_a_cause_with_or_without_inventory() {
    let csr = mark_issued(build_token_csr("cp-0", "aaaaaa"));
    for policy in ["{}", LISTED_HOST] {
        for nodes in [
            Vec::new(),
            vec![mark_unreachable(build_listed_node(), after_minutes(1))],
        ] {
            diagnose(&[nodes, vec![csr.clone()]].concat(), policy)
                .assert_causes(&["NotRegistered"], &["cp-0"]);
        }
    }
}

#[test]
fn a_host_whose_node_was_deleted_restarts_its_kubelet() {
    let host = HostFixture::new(0);
    let machine = host
        .build_machine()
        .with_field("status.nodeRef.name", &host.fqdn);
    diagnose_openshift(&[vec![host.build_consumed_host(&machine), machine]])
        .assert_causes(&["NoCsr"], &["restart its kubelet", &host.fqdn]);
}

#[test]
fn auto_approval_is_only_a_note_in_a_cluster_without_hosts() {
    let role = "system:certificates.k8s.io:certificatesigningrequests:nodeclient";
    let objects = [
        build_listed_node(),
        build_binding(role, "system:bootstrappers"),
    ];
    diagnose(&objects, LISTED_HOST).assert_causes(&["OtherApprover"], &[]);
    let policy = "{trustRegisteredNodes: true, addressRanges: [192.0.2.0/24]}";
    let report = run_command("diagnose", &objects, policy).parse_json();
    assert_eq!(report["causes"], json!([]));
    assert!(
        report["notes"]
            .to_string()
            .contains("approves every client CSR"),
        "{report}"
    );
}
