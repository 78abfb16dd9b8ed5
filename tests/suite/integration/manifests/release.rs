//! The files of `scripts/release`, installed as the docs say.

use std::{fs, net::Ipv4Addr, os::unix::fs::PermissionsExt, path::Path, process::Command};

use fixtures::NAMESPACE;
use serde_json::Value;

use super::{
    DEPLOYMENT_PATH, assert_record_is_kept, create_record, read_documented_script, run_script,
};
use crate::harness::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const REPOSITORY: &str = "registry.example:5000/site/metal-csr-approver";

/// Packages a script that runs the test binary, which saves building and compressing a binary.
fn run_release_script(output_directory: &Path) -> CommandOutput {
    let directory = tempfile::tempdir().unwrap();
    let wrapper = directory.path().join("wrapper");
    fs::write(&wrapper, format!("#!/bin/sh\nexec '{BINARY}' \"$@\"\n")).unwrap();
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    let mut script = Command::new(format!("{ROOT}/scripts/release"));
    script.arg(output_directory).env("STATIC_BINARY", wrapper);
    script.envs([("IMAGE_PROFILE", "dev"), ("IMAGE_REPOSITORY", REPOSITORY)]);
    CommandOutput::capture(&mut script, b"")
}

#[test]
#[ignore = "needs jq and umoci"]
fn packaging_is_reproducible_and_overwrites_nothing() {
    let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [first, second] = directories
        .each_ref()
        .map(|directory| run_release_script(directory.path()));
    assert_eq!(
        (first.code, first.stdout.lines().count()),
        (0, 6),
        "{first:?}"
    );
    assert_eq!(first.stdout, second.stdout);
    run_release_script(directories[0].path()).assert_error(&["is not empty"]);

    let sbom_name = first
        .stdout
        .split_whitespace()
        .find(|word| word.ends_with(".cdx.json"))
        .unwrap();
    let sbom: Value =
        serde_json::from_slice(&fs::read(directories[0].path().join(sbom_name)).unwrap()).unwrap();
    let has_component = |name: &str| {
        sbom["components"]
            .as_array()
            .unwrap()
            .iter()
            .any(|entry| entry["name"] == name)
    };
    assert!(
        has_component("ring")
            && has_component("metal-csr-approver-rules")
            && !has_component("proptest")
    );
}

#[test]
#[ignore = "needs an API server, jq and umoci"]
fn the_archive_the_manifests_and_the_chart_install() {
    let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into());
    cluster.create_namespace(NAMESPACE);
    let directory = cluster.get_path("release");
    assert_eq!(run_release_script(&directory).code, 0);
    let run_in_release =
        |script: &str| run_script(&cluster, &format!("cd '{}'; {script}", directory.display()));
    let get_image = || {
        cluster.api.get(DEPLOYMENT_PATH)["spec"]["template"]["spec"]["containers"][0]["image"]
            .clone()
    };

    let install = read_documented_script("-records-namespace.yaml").replace("VERSION", VERSION);
    run_in_release(&install);
    assert_eq!(get_image(), format!("{REPOSITORY}:{VERSION}"));
    create_record(&cluster.api);
    run_in_release("kubectl delete --wait=false -f ./*-manifests.yaml");
    assert_record_is_kept(&cluster);

    run_in_release("helm install second ./*.tgz --namespace second --create-namespace");
    let deployment = cluster
        .api
        .get("/apis/apps/v1/namespaces/second/deployments/second");
    assert_eq!(
        deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        format!("{REPOSITORY}:{VERSION}")
    );

    let output = run_in_release(
        "sha256sum --check SHA256SUMS; mkdir unpacked; tar -xf ./*.tar.gz -C unpacked \
         --strip-components 1; cd unpacked
         test -s man/metal-csr-approver-approve.1 -a -s completions/_metal-csr-approver -a -s \
         LICENSE
         grep -q '^======== ring ' THIRD-PARTY-LICENSES
         scripts/render rendered
         diff -r rendered manifests
         ./metal-csr-approver --version",
    );
    assert!(
        output.contains(&format!("metal-csr-approver {VERSION}")),
        "{output}"
    );
}
