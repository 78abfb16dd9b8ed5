//! The effect of each chart value on the rendered objects.

use std::fs;

use serde_json::{Value, json};

use super::{Manifests, assert_render_error, render_chart};
use crate::harness::*;

fn render_values(values: &Value) -> Manifests {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values.to_string()).unwrap();
    render_chart(&["--values", file.path().to_str().unwrap()])
}

fn get_pod_template(manifests: &Manifests) -> &Value {
    &manifests["deployment.yaml"][0]["spec"]["template"]
}

fn list_objects(manifests: &Manifests) -> impl Iterator<Item = &Value> {
    manifests
        .values()
        .flatten()
        .filter(|object| object["kind"] != "Kustomization")
}

#[test]
#[ignore = "needs helm"]
fn the_policy_and_monitoring_values_are_rendered() {
    let path = format!("{ROOT}/policy/openshift.yaml");
    let manifests = render_chart(&[
        "--set-file",
        &format!("policy={path}"),
        "--set",
        "serviceMonitor=true,alerts=true",
    ]);
    let policy = manifests["policy.yaml"][0]["data"]["policy.yaml"]
        .as_str()
        .unwrap();
    assert_eq!(policy.trim(), fs::read_to_string(path).unwrap().trim());
    let get_checksum = |manifests| {
        get_pod_template(manifests)["metadata"]["annotations"]["checksum/policy"].clone()
    };
    let defaults = render_chart(&[]);
    assert_ne!(get_checksum(&manifests), get_checksum(&defaults));
    assert_eq!(
        manifests["kubelet-ca.yaml"][0]["rules"][0]["resourceNames"],
        json!(["csr-controller-ca"])
    );
    assert_eq!(
        manifests["servicemonitor.yaml"][1]["spec"]["selector"]["matchLabels"],
        manifests["servicemonitor.yaml"][0]["metadata"]["labels"]
    );
    assert_eq!(
        manifests["alerts.yaml"][0]["spec"]["groups"][0]["rules"][0]["alert"],
        "KubeletCSRHeld"
    );
}

#[test]
#[ignore = "needs helm"]
fn custom_labels_and_annotations_are_added_and_change_no_selector() {
    let manifests = render_values(&json!({
        "commonLabels": {"team": "metal", "tier": "1", "app.kubernetes.io/instance": "other"},
        "podLabels": {"tier": "2", "app.kubernetes.io/name": "other"},
        "podAnnotations": {"prometheus.io/scrape": "true"},
        "serviceMonitor": true, "alerts": true, "podDisruptionBudget": true, "networkPolicy": {"enabled": true},
    }));
    for object in list_objects(&manifests) {
        assert_eq!(object["metadata"]["labels"]["tier"], "1", "{object}");
    }
    let mut expected = json!({"app.kubernetes.io/name": "metal-csr-approver", "app.kubernetes.io/instance": "metal-csr-approver"});
    for selector in [
        &manifests["deployment.yaml"][0]["spec"]["selector"]["matchLabels"],
        &manifests["disruption-budget.yaml"][0]["spec"]["selector"]["matchLabels"],
        &manifests["network-policy.yaml"][0]["spec"]["podSelector"]["matchLabels"],
        &manifests["servicemonitor.yaml"][0]["spec"]["selector"],
    ] {
        assert_eq!(selector, &expected);
    }
    (expected["team"], expected["tier"]) = ("metal".into(), "2".into());
    let metadata = &get_pod_template(&manifests)["metadata"];
    assert_eq!(metadata["labels"], expected);
    assert_eq!(metadata["annotations"]["prometheus.io/scrape"], "true");
    assert!(metadata["annotations"]["checksum/policy"].is_string());
}

#[test]
#[ignore = "needs helm"]
fn each_affinity_key_replaces_only_its_own_default() {
    let node_affinity = json!({"preferredDuringSchedulingIgnoredDuringExecution": []});
    let manifests = render_values(&json!({"affinity": {"nodeAffinity": node_affinity}}));
    let mut expected = get_pod_template(&render_chart(&[]))["spec"]["affinity"].clone();
    assert!(expected["podAntiAffinity"].is_object());
    expected["nodeAffinity"] = node_affinity;
    assert_eq!(get_pod_template(&manifests)["spec"]["affinity"], expected);
}

#[test]
#[ignore = "needs helm"]
fn the_pods_tolerate_a_node_that_its_cloud_provider_has_not_initialized() {
    let manifests = render_chart(&[]);
    let expected = json!({"key": "node.cloudprovider.kubernetes.io/uninitialized", "operator": "Exists", "effect": "NoSchedule"});
    assert!(
        get_pod_template(&manifests)["spec"]["tolerations"]
            .as_array()
            .unwrap()
            .contains(&expected)
    );
}

#[test]
#[ignore = "needs helm"]
fn the_priority_class_defaults_by_layout() {
    for (values, expected) in [
        (json!({}), Some("system-cluster-critical")),
        (json!({"priorityClassName": "infra"}), Some("infra")),
        (json!({"priorityClassName": ""}), None),
        (
            json!({"hosted": {"kubeconfigSecret": "guest"}, "clusterNames": ["red"]}),
            None,
        ),
    ] {
        assert_eq!(
            get_pod_template(&render_values(&values))["spec"]["priorityClassName"].as_str(),
            expected
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn the_container_gets_extra_arguments_environment_and_the_api_server_address() {
    let variable = json!({"name": "NO_PROXY", "value": "a.example,b.example"});
    let manifests = render_values(&json!({
        "extraArgs": ["--dry-run", "--context=a: b"], "extraEnv": [variable],
        "apiServer": {"host": "[2001:db8::1]", "port": 7443},
    }));
    let container = &get_pod_template(&manifests)["spec"]["containers"][0];
    let args = container["args"].as_array().unwrap();
    assert!(
        args.ends_with(&[json!("--dry-run"), json!("--context=a: b")]),
        "{args:?}"
    );
    assert!(!args.contains(&json!("--leader-elect")), "{args:?}");
    let expected = [
        json!({"name": "KUBERNETES_SERVICE_HOST", "value": "2001:db8::1"}),
        json!({"name": "KUBERNETES_SERVICE_PORT", "value": "7443"}),
        variable,
    ];
    assert_eq!(container["env"].as_array().unwrap()[1..], expected);
}

#[test]
#[ignore = "needs helm"]
fn an_existing_service_account_and_policy_are_used_and_not_rendered() {
    let manifests = render_values(&json!({
        "serviceAccount": {"create": false, "name": "approver"},
        "existingPolicy": {"configMap": "site", "key": "csr.yaml", "caConfigMap": "pki/kubelet-ca"},
    }));
    assert!(
        list_objects(&manifests)
            .all(|object| object["kind"] != "ServiceAccount" && object["kind"] != "ConfigMap")
    );
    let subjects =
        list_objects(&manifests).filter_map(|object| object["subjects"][0]["name"].as_str());
    assert_eq!(subjects.collect::<Vec<_>>(), ["approver"; 8]);
    let pod = &get_pod_template(&manifests)["spec"];
    assert_eq!(pod["serviceAccountName"], "approver");
    assert_eq!(
        pod["volumes"][0]["configMap"],
        json!({"name": "site", "items": [{"key": "csr.yaml", "path": "policy.yaml"}]})
    );
    assert_eq!(
        manifests["kubelet-ca.yaml"][0]["metadata"]["namespace"],
        "pki"
    );
}

#[test]
#[ignore = "needs helm"]
fn without_rbac_only_objects_in_the_release_namespace_are_rendered() {
    let manifests = render_values(
        &json!({"rbac": {"create": false}, "policy": {"renewal": {"caConfigMap": "a/b"}}}),
    );
    let kinds: Vec<_> = list_objects(&manifests)
        .map(|object| &object["kind"])
        .collect();
    assert_eq!(
        kinds,
        ["Deployment", "Namespace", "ConfigMap", "ServiceAccount"]
    );
}

#[test]
#[ignore = "needs helm"]
fn the_network_policy_is_optional_and_never_denies_all_egress() {
    assert!(!render_chart(&[]).contains_key("network-policy.yaml"));
    let render_spec = |values| render_values(&values)["network-policy.yaml"][0]["spec"].clone();
    let peers = json!([{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}]);
    let spec = render_spec(json!({
        "networkPolicy": {"enabled": true, "ingressFrom": peers}, "port": 9000,
        "apiServer": {"host": "api.lab.example", "port": 7443},
    }));
    assert_eq!(spec["policyTypes"], json!(["Ingress", "Egress"]));
    assert_eq!(
        spec["ingress"],
        json!([{"ports": [{"protocol": "TCP", "port": 9000}], "from": peers}])
    );
    let ports = spec["egress"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|rule| rule["ports"].as_array().unwrap());
    assert_eq!(
        ports.map(|port| &port["port"]).collect::<Vec<_>>(),
        [443, 6443, 53, 53, 5353, 5353, 10250, 7443]
    );
    let unrestricted = render_spec(json!({"networkPolicy": {"enabled": true, "egress": []}}));
    assert_eq!(unrestricted["policyTypes"], json!(["Ingress"]));
}

#[test]
#[ignore = "needs helm"]
fn a_single_replica_gets_no_disruption_budget() {
    let manifests = render_chart(&["--set", "podDisruptionBudget=true,replicas=1"]);
    assert!(!manifests.contains_key("disruption-budget.yaml"));
}

#[test]
#[ignore = "needs helm"]
fn invalid_and_conflicting_values_are_refused() {
    for (value, expected_text) in [
        ("clusterName=red", "clusterName"),
        ("hosted.kubeconfigSecret=guest", "requires clusterNames"),
        (
            "serviceAccount.create=false",
            "requires serviceAccount.name",
        ),
        (
            "existingPolicy.configMap=site,policy.domains={lab.example}",
            "mutually exclusive",
        ),
        ("apiServer.host=https://api.lab.example", "apiServer"),
        ("apiServer.host=192.0.2.1:6443", "apiServer"),
    ] {
        assert_render_error(&["--set", value], expected_text);
    }
    assert_render_error(
        &["--namespace", super::RECORDS_NAMESPACE],
        "reserved for admission records",
    );
}
