//! `scripts/day1`, and its files as the installer's bootstrap node creates them.

use std::{fs, net::Ipv4Addr, path::Path, process::Command};

use fixtures::*;
use serde_json::{Value, json};

use super::{DEPLOYMENT_PATH, Manifests, read_manifests, run_render_script};
use crate::harness::*;

const IMAGE: &str = "registry.example:5000/approver@sha256:\
                     0000000000000000000000000000000000000000000000000000000000000000";

/// `render_options`, if any, are rendered into a source directory that replaces the shipped
/// manifests.
fn run_day1_script(
    image: &str,
    install_directory: &Path,
    render_options: &[&str],
) -> CommandOutput {
    fs::create_dir_all(install_directory.join("manifests")).unwrap();
    let source_directory = tempfile::tempdir().unwrap();
    let mut script = Command::new(format!("{ROOT}/scripts/day1"));
    script.arg(image).arg(install_directory);
    if !render_options.is_empty() {
        assert_eq!(
            run_render_script(source_directory.path(), render_options).code,
            0
        );
        script.arg(source_directory.path());
    }
    CommandOutput::capture(&mut script, b"")
}

/// Like the bootstrap node, creates one object from each file in name order, and retries those that
/// fail. The only failure allowed is a missing namespace in the first pass.
fn create_manifests(cluster: &TestCluster, manifests: &Manifests) {
    let create_object = |object: &Value| {
        cluster
            .api
            .call("POST", &get_collection_path(object), object)
    };
    let mut retries = Vec::new();
    for (file_name, objects) in manifests {
        assert_eq!(objects.len(), 1, "{file_name}");
        match create_object(&objects[0]) {
            (201, _) => {}
            (409, _) if file_name.starts_with("zz-") => {}
            (404, body) if body.contains(r#""kind":"namespaces""#) => retries.push(&objects[0]),
            response => panic!("{file_name}: {response:?}"),
        }
    }
    for object in retries {
        let (status, body) = create_object(object);
        assert_eq!(status, 201, "{body}");
    }
}

#[test]
#[ignore = "needs an API server"]
fn the_day_1_files_work_before_the_inventory_exists() {
    let (cluster, host) = (
        TestCluster::start_empty(Ipv4Addr::LOCALHOST.into()),
        HostFixture::new_recent(0),
    );
    assert_eq!(
        run_day1_script(IMAGE, cluster.directory.path(), &[]).code,
        0
    );
    create_manifests(&cluster, &read_manifests(&cluster.get_path("manifests")));
    assert_eq!(
        cluster.api.get(DEPLOYMENT_PATH)["spec"]["template"]["spec"]["containers"][0]["image"],
        IMAGE
    );

    let controller = cluster.start_controller(&["--leader-elect"]);
    let csr_name = cluster.submit_csr(host.build_client_csr());
    controller.wait_for_hold(&csr_name, "NoMatchingHost");
    let cluster = cluster.into_openshift(&Crds::Own);
    cluster.create_objects(host.build_ipi_objects());
    cluster.wait_for_approval(&csr_name);
}

#[test]
#[ignore = "needs an API server"]
fn the_day_1_files_create_every_namespace_that_the_installer_does_not() {
    let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into());
    let first_options = ["--set", "inventoryNamespaces={a,b,c,stale}"];
    let second_options = [
        "--set-string=inventoryNamespaces={metal3,agents,2027}",
        "--set=policy.renewal.caConfigMap=pki/ca,createNamespace=false",
    ];
    for options in [first_options, second_options] {
        assert_eq!(
            run_day1_script(IMAGE, cluster.directory.path(), &options).code,
            0
        );
    }
    let own_namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "agents", "labels": {"team": "metal"}}});
    cluster.write_file("manifests/site-namespace.yaml", own_namespace.to_string());
    create_manifests(&cluster, &read_manifests(&cluster.get_path("manifests")));
    assert_eq!(
        cluster.api.get("/api/v1/namespaces/agents")["metadata"]["labels"]["team"],
        "metal"
    );
    assert_eq!(
        cluster
            .api
            .list_items("/apis/rbac.authorization.k8s.io/v1/namespaces/2027/roles")
            .len(),
        1
    );
    assert_eq!(cluster.api.try_get("/api/v1/namespaces/stale"), None);
}

#[test]
#[ignore = "needs helm"]
fn an_image_tag_or_an_invalid_namespace_is_refused_before_any_file_is_written() {
    let directory = tempfile::tempdir().unwrap();
    run_day1_script("registry.example/approver:latest", directory.path(), &[])
        .assert_error(&["digest"]);
    run_day1_script(
        IMAGE,
        directory.path(),
        &["--set", "inventoryNamespaces={Metal3}"],
    )
    .assert_error(&["invalid namespace \"Metal3\""]);
    assert_eq!(
        read_manifests(&directory.path().join("manifests")),
        Manifests::new()
    );
}
