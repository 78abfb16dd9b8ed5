//! The chart, the plain manifests and the day-1 files.

mod day1;
mod helm;
mod hosted;
mod permissions;
mod policy_validation;
mod release;
mod values;

use std::{collections::BTreeMap, fs, net::Ipv4Addr, path::Path, process::Command};

use fixtures::NAMESPACE;
use serde_json::{Value, json};

use crate::harness::*;

const DEPLOYMENT_PATH: &str =
    "/apis/apps/v1/namespaces/metal-csr-approver/deployments/metal-csr-approver";
const RECORDS_NAMESPACE: &str = "kube-metal-csr-approver";
const RECORDS_PATH: &str = "/api/v1/namespaces/kube-metal-csr-approver/configmaps";

/// The YAML documents of each file, by relative path.
type Manifests = BTreeMap<String, Vec<Value>>;

fn read_manifests(directory: &Path) -> Manifests {
    let mut manifests = Manifests::new();
    for entry in walkdir::WalkDir::new(directory) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let documents =
                serde_saphyr::from_multiple(&fs::read_to_string(&path).unwrap()).unwrap();
            manifests.insert(
                path.strip_prefix(directory).unwrap().display().to_string(),
                documents,
            );
        }
    }
    manifests
}

fn run_render_script(output_directory: &Path, options: &[&str]) -> CommandOutput {
    CommandOutput::capture(
        Command::new(format!("{ROOT}/scripts/render"))
            .arg(output_directory)
            .args(options),
        b"",
    )
}

#[track_caller]
fn render_chart(options: &[&str]) -> Manifests {
    let directory = tempfile::tempdir().unwrap();
    let output = run_render_script(directory.path(), options);
    assert_eq!(output.code, 0, "{options:?}: {}", output.stderr);
    read_manifests(directory.path())
}

#[track_caller]
fn assert_render_error(options: &[&str], expected_text: &str) {
    let output = run_render_script(tempfile::tempdir().unwrap().path(), options);
    assert!(
        output.code != 0 && output.stderr.contains(expected_text),
        "{options:?}: {output:?}"
    );
}

/// Runs `script` as an administrator in the project root, and asserts that every command succeeds.
#[track_caller]
fn run_script(cluster: &TestCluster, script: &str) -> String {
    let output = cluster.run_shell(&format!("set -euo pipefail; cd '{ROOT}'; {script}"));
    assert_eq!(output.code, 0, "{script}: {output:?}");
    output.stdout
}

/// The one shell block of docs/deploy.md that contains `text`.
fn read_documented_script(text: &str) -> String {
    let page = fs::read_to_string(format!("{ROOT}/docs/deploy.md")).unwrap();
    let scripts = page
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\n"));
    let matches: Vec<_> = scripts.filter(|script| script.contains(text)).collect();
    assert_eq!(matches.len(), 1, "shell blocks with {text}");
    matches[0].into()
}

fn create_record(api: &Api) {
    api.send(
        "POST",
        RECORDS_PATH,
        &json!({"metadata": {"name": "worker-0"}}),
    );
}

/// No namespace controller runs, so a deleted namespace stays in phase Terminating.
#[track_caller]
fn assert_record_is_kept(cluster: &TestCluster) {
    assert_eq!(
        cluster
            .api
            .get(&format!("/api/v1/namespaces/{RECORDS_NAMESPACE}"))["status"]["phase"],
        "Active"
    );
    assert_eq!(cluster.api.list_items(RECORDS_PATH).len(), 1);
}

#[test]
#[ignore = "needs helm"]
fn the_manifests_match_the_chart() {
    let shipped = read_manifests(&Path::new(ROOT).join("manifests"));
    assert_eq!(shipped, render_chart(&[]), "run scripts/render manifests");
}

#[test]
#[ignore = "needs helm"]
fn rendering_again_removes_stale_files_and_a_failed_run_changes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let exit_codes = ["alerts=true", "alerts=false", "clusterName=red"]
        .map(|value| run_render_script(directory.path(), &["--set", value]).code);
    assert_eq!(exit_codes, [0, 0, 1]);
    assert_eq!(read_manifests(directory.path()), render_chart(&[]));

    let kustomization = directory.path().join("kustomization.yaml");
    fs::write(&kustomization, "resources: [own.yaml]").unwrap();
    assert_eq!(run_render_script(directory.path(), &[]).code, 2);
    assert_eq!(
        fs::read_to_string(kustomization).unwrap(),
        "resources: [own.yaml]"
    );
}

#[test]
#[ignore = "needs an API server"]
fn kubectl_delete_keeps_the_admission_records() {
    let install = read_documented_script("apply -k manifests/").replace("oc ", "kubectl ");
    let uninstall =
        read_documented_script("kubectl delete -k").replace("delete", "delete --wait=false");
    let released_install = "kubectl apply -f tests/suite/samples/released-manifests.yaml";
    for first_install in [&install, released_install] {
        let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into());
        cluster.create_namespace(NAMESPACE);
        run_script(&cluster, first_install);
        create_record(&cluster.api);
        run_script(&cluster, &install);
        run_script(&cluster, &uninstall);
        assert_record_is_kept(&cluster);
        let list_objects = "kubectl get \
                            deployments,roles,rolebindings,clusterroles,clusterrolebindings -A -o \
                            name";
        assert!(!run_script(&cluster, list_objects).contains("metal-csr-approver"));
    }
}
