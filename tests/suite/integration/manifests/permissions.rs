//! The shipped RBAC rules and Pod Security level.

use std::collections::BTreeSet;

use fixtures::NAMESPACE;
use serde_json::json;

use super::{DEPLOYMENT_PATH, RECORDS_NAMESPACE, run_script};
use crate::harness::*;

/// The rules of service account `account` in `namespace`, including cluster-wide ones,
/// as "VERB RESOURCE.GROUP NAME...".
fn list_permissions(cluster: &TestCluster, account: &str, namespace: &str) -> BTreeSet<String> {
    let api = Api::new(
        &cluster.url,
        Some((
            &cluster.get_path("ca.crt"),
            &cluster.create_token(SERVICE_ACCOUNT, account),
        )),
    );
    let body = json!({"spec": {"namespace": namespace}});
    let review = api.send(
        "POST",
        "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
        &body,
    );
    let mut permissions = BTreeSet::new();
    for rule in review["status"]["resourceRules"].as_array().unwrap() {
        let get_list = |key: &str| {
            serde_json::from_value::<Vec<String>>(rule[key].clone()).unwrap_or_default()
        };
        for group in get_list("apiGroups") {
            for resource in get_list("resources") {
                let target = [
                    vec![format!("{resource}.{group}")],
                    get_list("resourceNames"),
                ]
                .concat()
                .join(" ");
                permissions.extend(
                    get_list("verbs")
                        .iter()
                        .map(|verb| format!("{verb} {target}")),
                );
            }
        }
    }
    permissions
}

/// Expands pairs of space-separated verbs and a resource into the format of `list_permissions`.
fn expand_rules(rules: &[(&str, &str)]) -> BTreeSet<String> {
    rules
        .iter()
        .flat_map(|(verbs, target)| verbs.split(' ').map(move |verb| format!("{verb} {target}")))
        .collect()
}

/// Asserts the exact permissions in the cluster that holds the CSRs, and `own_rules` and
/// `inventory_rules` in the release's and the inventory's namespace.
pub(super) fn assert_permissions(
    cluster: &TestCluster,
    own_rules: &[(&str, &str)],
    inventory_rules: &[(&str, &str)],
) {
    run_script(
        cluster,
        &format!("kubectl create serviceaccount unbound -n {SERVICE_ACCOUNT}"),
    );
    let cluster_rules = [
        (
            "list watch",
            "certificatesigningrequests.certificates.k8s.io",
        ),
        (
            "patch",
            "certificatesigningrequests/approval.certificates.k8s.io",
        ),
        (
            "approve",
            "signers.certificates.k8s.io kubernetes.io/kube-apiserver-client-kubelet \
             kubernetes.io/kubelet-serving",
        ),
        ("list watch", "nodes."),
        ("list watch", "dnses.config.openshift.io"),
        ("list watch", "infrastructures.config.openshift.io"),
        ("list watch", "egressips.k8s.ovn.org"),
    ];
    for (namespace, rules) in [
        ("kube-system", &[][..]),
        (
            "default",
            &[
                ("create", "events.events.k8s.io"),
                ("list watch", "services. kubernetes"),
            ],
        ),
        (
            "kube-node-lease",
            &[("list watch", "leases.coordination.k8s.io")],
        ),
        (
            RECORDS_NAMESPACE,
            &[("list watch create patch", "configmaps.")],
        ),
        (SERVICE_ACCOUNT, own_rules),
        (NAMESPACE, inventory_rules),
    ] {
        let granted = &list_permissions(cluster, SERVICE_ACCOUNT, namespace)
            - &list_permissions(cluster, "unbound", namespace);
        assert_eq!(
            granted,
            expand_rules(&[&cluster_rules, rules].concat()),
            "{namespace}"
        );
    }
}

#[test]
#[ignore = "needs an API server"]
fn the_service_account_has_exactly_the_documented_permissions() {
    let own_rules = [
        ("create", "leases.coordination.k8s.io"),
        (
            "get update",
            "leases.coordination.k8s.io metal-csr-approver",
        ),
    ];
    let inventory_resources = [
        "baremetalhosts.metal3.io",
        "hardwaredata.metal3.io",
        "machines.machine.openshift.io",
        "machines.cluster.x-k8s.io",
        "clusters.cluster.x-k8s.io",
        "kubeadmconfigs.bootstrap.cluster.x-k8s.io",
        "ipaddressclaims.ipam.cluster.x-k8s.io",
        "ipaddresses.ipam.cluster.x-k8s.io",
        "metal3machines.infrastructure.cluster.x-k8s.io",
        "ipclaims.ipam.metal3.io",
        "ipaddresses.ipam.metal3.io",
        "agents.agent-install.openshift.io",
        "agentmachines.capi-provider.agent-install.openshift.io",
        "hardware.tinkerbell.org",
    ];
    let inventory_rules = inventory_resources.map(|resource| ("list watch", resource));
    assert_permissions(
        &TestCluster::start_with_manifests(),
        &own_rules,
        &inventory_rules,
    );
}

#[test]
#[ignore = "needs an API server"]
fn the_pod_passes_the_security_level_of_its_namespace() {
    let cluster = TestCluster::start_with_manifests();
    let dry_run_pod = || {
        let pod = json!({"metadata": {"name": "test"}, "spec": cluster.api.get(DEPLOYMENT_PATH)["spec"]["template"]["spec"]});
        cluster.api.call(
            "POST",
            "/api/v1/namespaces/metal-csr-approver/pods?dryRun=All",
            &pod,
        )
    };
    let namespace = cluster.api.get("/api/v1/namespaces/metal-csr-approver");
    assert_eq!(
        namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"],
        "restricted"
    );
    let (status, body) = dry_run_pod();
    assert_eq!(status, 201, "{body}");
    cluster.apply_chart(&["--set", "hostNetwork=true,networkPolicy.enabled=true"]);
    wait_until("a pod with hostNetwork is admitted", || {
        dry_run_pod().0 == 201
    });
}
