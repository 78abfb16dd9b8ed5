//! What `--from` reads.

use std::{
    fs,
    io::{Cursor, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use fixtures::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;

const NODES_DIRECTORY: &str = "image/cluster-scoped-resources/core/nodes";

/// Without the Node, the second request would be approved.
fn build_objects() -> Vec<Value> {
    let [waiting, joined] = [0, 1].map(HostFixture::new);
    let csrs = vec![
        waiting.build_client_csr(),
        with_creation_time(joined.build_client_csr(), after_minutes(20)),
    ];
    [
        build_openshift_config(),
        waiting.build_ipi_objects(),
        joined.build_ipi_objects(),
        csrs,
        vec![joined.build_node()],
    ]
    .concat()
}

fn to_yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

fn read_stdin(bytes: impl AsRef<[u8]>) -> CommandOutput {
    CommandOutput::capture(
        &mut build_command(&["approve", "--from", "-"]),
        bytes.as_ref(),
    )
}

fn read_objects(objects: &[Value]) -> CommandOutput {
    read_stdin(build_list(objects).to_string())
}

fn read_path(path: impl AsRef<Path>) -> CommandOutput {
    run_cli(&["approve", "--from", path.as_ref().to_str().unwrap()])
}

fn get_expected_output() -> CommandOutput {
    let output = read_objects(&build_objects());
    assert!(
        output.stdout.contains("1 to approve, 1 held") && output.stderr.is_empty(),
        "{output:?}"
    );
    output
}

fn write_file(directory: &TempDir, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.path().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

fn create_must_gather() -> TempDir {
    let directory = TempDir::new().unwrap();
    for object in build_objects() {
        write_file(
            &directory,
            &format!("image/{}", get_must_gather_path(&object)),
            format!("---\n{}", to_yaml(&object)),
        );
    }
    for unrelated in [
        "image/namespaces/a/pods/b/b/b/logs/current.log",
        "image/namespaces/a/pods/b/b.yaml",
        "image/namespaces/a/core/secrets.yaml",
        "image/namespaces/a/core/configmaps.yaml",
        "image/namespaces/a/coordination.k8s.io/leases/b.yaml",
        "image/cluster-scoped-resources/core/nodes/._worker-1.yaml",
        "image/audit_logs/audit.log.gz",
        "image/insights-data/insights.tar.gz",
        "timestamp",
    ] {
        write_file(&directory, unrelated, "kind: Node\n\t{SECRET");
    }
    directory
}

/// A directory with every object but the Node in `cluster.yaml`, and the Node's YAML.
fn create_directory_without_node() -> (TempDir, String) {
    let (directory, mut objects) = (TempDir::new().unwrap(), build_objects());
    let node = to_yaml(&objects.pop().unwrap());
    write_file(&directory, "cluster.yaml", to_yaml(&build_list(&objects)));
    (directory, node)
}

fn build_tar(directory: &TempDir) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    archive.follow_symlinks(false);
    archive
        .append_dir_all("must-gather.local.1", directory)
        .unwrap();
    archive.into_inner().unwrap()
}

fn build_zip(directory: &TempDir, separator: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let entries = walkdir::WalkDir::new(directory)
        .into_iter()
        .map(Result::unwrap);
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let name = entry
            .path()
            .strip_prefix(directory)
            .unwrap()
            .to_str()
            .unwrap()
            .replace('/', separator);
        archive
            .start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(&fs::read(entry.path()).unwrap()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

const COMPRESSIONS: [&str; 4] = ["gz", "xz", "zst", "bz2"];

fn compress_bytes(extension: &str, bytes: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    match extension {
        "gz" => flate2::write::GzEncoder::new(&mut output, flate2::Compression::fast())
            .write_all(bytes)
            .unwrap(),
        "bz2" => bzip2::write::BzEncoder::new(&mut output, bzip2::Compression::fast())
            .write_all(bytes)
            .unwrap(),
        "zst" => ruzstd::encoding::compress(
            bytes,
            &mut output,
            ruzstd::encoding::CompressionLevel::Fastest,
        ),
        _ => {
            let encoder =
                lzma_rust2::XzWriter::new(&mut output, lzma_rust2::XzOptions::with_preset(0));
            encoder.unwrap().auto_finish().write_all(bytes).unwrap();
        }
    }
    output
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (objects, expected) = (build_objects(), get_expected_output());
    let list = to_yaml(&build_list(&objects));
    let documents = objects
        .iter()
        .map(to_yaml)
        .collect::<Vec<_>>()
        .join("---\n");
    let to_utf_16 = |text: &str| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    for (form, bytes) in [
        ("a list", list.clone().into_bytes()),
        (
            "documents",
            format!("# saved\n---\n{documents}---\n").into(),
        ),
        ("twice", format!("{list}---\n{documents}").into()),
        (
            "CRLF and a BOM",
            format!("\u{feff}{}", list.replace('\n', "\r\n")).into(),
        ),
        ("UTF-16", to_utf_16(&list)),
        (
            "UTF-16 JSON",
            to_utf_16(&format!("{:#}", build_list(&objects))),
        ),
        (
            "JSON lines",
            objects
                .iter()
                .map(Value::to_string)
                .collect::<Vec<_>>()
                .join("\n")
                .into(),
        ),
        (
            "a JSON array",
            Value::from(objects.clone()).to_string().into(),
        ),
        (
            "a misspelled list kind",
            list.replace("kind: List", "kind: LIST").into(),
        ),
        (
            "another provider's kind",
            format!(
                "apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3\nkind: \
                 MetalMachine\n---\n{list}"
            )
            .into(),
        ),
        (
            "many aliases",
            format!("a: &a [x, y]\nb: [{}]\n{list}", "*a, ".repeat(60_000)).into(),
        ),
    ] {
        assert_eq!(read_stdin(bytes), expected, "{form}");
    }
}

/// Unrelated objects, of 1 kB each, that mention a supported kind or do not.
fn build_events(count: usize, involved_kind: &str) -> Vec<Value> {
    let event = build_object("v1", "Event", "a", START)
        .with_field("involvedObject.kind", involved_kind)
        .with_field(
            "message",
            format!("\\\"],{{\n- a\n---\nitems:\n{}\\", "x".repeat(1000)),
        );
    vec![event; count]
}

/// As kubectl prints it, with `kind` after `items`.
fn format_yaml_list(items: &[Value]) -> String {
    format!(
        "apiVersion: v1\nitems:\n{}kind: List\n",
        to_yaml(&json!(items))
    )
}

#[test]
fn a_large_file_reads_the_same_in_fragments() {
    let (expected, events) = (get_expected_output(), build_events(70, "Node"));
    let items: Vec<_> = build_objects()
        .into_iter()
        .flat_map(|object| [vec![object], events.clone()].concat())
        .collect();
    let (list, json_list) = (format_yaml_list(&items), build_list(&items));
    let documents = items.iter().map(to_yaml).collect::<Vec<_>>().join("---\n");
    let aliased_list = list
        .replacen("kind: Event", "kind: &x Event", 1)
        .replace("kind: Event", "kind: *x");
    let utf_16 = format!("\u{feff}{json_list}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (form, bytes) in [
        ("a list", list.clone().into_bytes()),
        (
            "a list between documents",
            format!("a: 1\n...\n%YAML 1.2\n---\n{list}---\n")
                .replace('\n', "\r\n")
                .into(),
        ),
        ("a list with aliases", aliased_list.into()),
        ("a sequence", to_yaml(&json!(items)).into()),
        ("documents", documents.into()),
        ("a JSON list", format!("{json_list:#}").into()),
        ("a JSON list in UTF-16", utf_16),
        ("a JSON array", json!(items).to_string().into()),
        (
            "JSON lines",
            items
                .iter()
                .map(Value::to_string)
                .collect::<Vec<_>>()
                .join("\n")
                .into(),
        ),
    ] {
        assert!(bytes.len() > 600_000, "{form}");
        let directory = TempDir::new().unwrap();
        write_file(&directory, "saved.yaml", &bytes);
        assert_eq!(read_path(&directory), expected, "{form} in a directory");
        assert_eq!(read_stdin(bytes), expected, "{form}");
    }
}

#[test]
fn the_items_of_a_large_typed_list_inherit_its_kind() {
    let build_item =
        |index| json!({"metadata": {"name": format!("n{index}")}, "padding": "x".repeat(10_000)});
    let items = json!((0..60).map(build_item).collect::<Vec<_>>());
    for text in [
        format!(r#"{{"kind": "NodeList", "apiVersion": "v1", "items": {items}}}"#),
        format!(r#"{{"apiVersion": "v1", "items": {items}, "kind": "NodeList"}}"#),
        format!(
            "kind: NodeList\napiVersion: v1\nitems:\n{}",
            to_yaml(&items)
        ),
        format!(
            "apiVersion: v1\nitems:\n{}kind: NodeList\n",
            to_yaml(&items)
        ),
    ] {
        let output = CommandOutput::capture(
            &mut build_command(&["hosts", "--export", "--from", "-"]),
            text.as_bytes(),
        );
        assert_eq!(
            output.stdout.matches("- name:").count(),
            60,
            "{}",
            &text[..40]
        );
    }
}

#[test]
fn a_large_file_that_is_invalid_or_truncated_is_an_error_with_its_line() {
    let (directory, items) = (
        TempDir::new().unwrap(),
        [build_objects(), build_events(600, "Pod")].concat(),
    );
    let (yaml, json) = (
        format_yaml_list(&items),
        format!("{:#}", build_list(&items)),
    );
    let truncated_yaml = yaml.strip_suffix("kind: List\n").unwrap();
    let truncated_json = &json[..=json.rfind("\"message\"").unwrap()];
    for (text, cause) in [
        (truncated_yaml, "the list has no kind"),
        (
            &format!("{truncated_yaml}- kind: a: b\n"),
            "mapping values are not allowed",
        ),
        (truncated_json, "EOF while parsing"),
    ] {
        let path = write_file(&directory, "saved.yaml", text);
        for output in [read_path(path), read_path(&directory)] {
            output.assert_error(&[
                "saved.yaml",
                cause,
                &format!("line {}", text.lines().count()),
            ]);
        }
    }
}

#[test]
fn a_compressed_file_is_read_to_its_last_stream_and_verified() {
    let (list, expected) = (
        to_yaml(&build_list(&build_objects())).into_bytes(),
        get_expected_output(),
    );
    assert_eq!(
        read_stdin([compress_bytes("gz", &list), vec![0; 1000]].concat()),
        expected,
        "zero padding"
    );
    for extension in COMPRESSIONS {
        let streams: Vec<_> = list
            .chunks(2000)
            .flat_map(|chunk| compress_bytes(extension, chunk))
            .collect();
        assert_eq!(read_stdin(&streams), expected, "{extension}");
        read_stdin(&streams[..streams.len() - 3])
            .assert_error(&["standard input", "truncated or corrupt"]);
        let mut corrupt = compress_bytes(extension, &list);
        *corrupt.iter_mut().nth_back(2).unwrap() ^= 1;
        read_stdin(corrupt).assert_error(&["truncated or corrupt"]);

        let (directory, node) = create_directory_without_node();
        write_file(
            &directory,
            &format!("saved.yaml.{extension}"),
            compress_bytes(extension, node.as_bytes()),
        );
        assert_eq!(read_path(&directory), expected, "{extension}");
    }
}

#[test]
fn a_must_gather_reads_the_same_as_a_directory_or_any_archive() {
    let (directory, expected) = (create_must_gather(), get_expected_output());
    assert_eq!(read_path(&directory), expected);
    let tar = build_tar(&directory);
    let compressed = COMPRESSIONS.map(|extension| {
        (
            format!("a.tar.{extension}"),
            compress_bytes(extension, &tar),
        )
    });
    let plain = [
        ("a.tar", tar),
        ("a.zip", build_zip(&directory, "/")),
        ("windows.zip", build_zip(&directory, "\\")),
    ];
    for (name, bytes) in plain
        .map(|(name, bytes)| (name.to_owned(), bytes))
        .into_iter()
        .chain(compressed)
    {
        let parent = TempDir::new().unwrap();
        assert_eq!(
            read_path(write_file(&parent, &name, &bytes)),
            expected,
            "{name}"
        );
        assert_eq!(read_stdin(&bytes), expected, "{name} on standard input");
        assert_eq!(read_path(&parent), expected, "{name} in a directory");
        assert_eq!(read_stdin(build_tar(&parent)), expected, "{name} in a tar");
        assert_eq!(
            read_stdin(build_zip(&parent, "/")),
            expected,
            "{name} in a zip"
        );
        write_file(&parent, &name, &bytes[..=bytes.len() / 2]);
        read_path(&parent).assert_error(&[&name]);
    }
}

#[test]
fn a_tar_that_is_truncated_anywhere_is_an_error() {
    let (directory, node) = create_directory_without_node();
    write_file(&directory, "a.log", "x".repeat(2000));
    write_file(&directory, "nodes.yaml", node);
    let (tar, parent) = (build_tar(&directory), TempDir::new().unwrap());
    for length in (512..tar.len())
        .step_by(512)
        .flat_map(|length| [length, length + 100])
    {
        read_stdin(&tar[..length]).assert_error(&["truncated or corrupt"]);
        read_path(write_file(&parent, "a.tar", &tar[..length]))
            .assert_error(&["a.tar", "truncated or corrupt"]);
    }
    read_stdin(tar.repeat(2)).assert_error(&["data follows the tar end-of-archive marker"]);
}

#[test]
fn linked_subdirectories_are_read_and_loops_end() {
    let (directory, target) = (create_must_gather(), TempDir::new().unwrap());
    let (link, moved) = (
        directory.path().join(NODES_DIRECTORY),
        target.path().join("moved"),
    );
    fs::rename(&link, &moved).unwrap();
    symlink(&moved, &link).unwrap();
    symlink(".", directory.path().join("loop")).unwrap();
    assert_eq!(read_path(&directory), get_expected_output());
    read_stdin(build_tar(&directory))
        .assert_error(&["core/nodes: the link's target is not in the archive"]);
    drop(target);
    read_path(&directory).assert_error(&["core/nodes: the link's target does not exist"]);
}

#[test]
fn a_linked_file_is_read_or_is_an_error() {
    let (directory, node) = create_directory_without_node();
    symlink("saved/node.yaml", directory.path().join("nodes.yaml")).unwrap();
    symlink("missing", directory.path().join("current.log")).unwrap();
    read_path(&directory).assert_error(&["nodes.yaml: the link's target does not exist"]);
    read_stdin(build_tar(&directory))
        .assert_error(&["nodes.yaml: the link's target is not in the archive"]);

    let target = write_file(&directory, "saved/node.yaml", node);
    assert_eq!(read_stdin(build_tar(&directory)), get_expected_output());

    fs::rename(&target, target.with_extension("txt")).unwrap();
    symlink("node.txt", target).unwrap();
    assert_eq!(read_path(&directory), get_expected_output());
    read_stdin(build_tar(&directory)).assert_error(&["nodes.yaml", "unpack the archive"]);
}

#[test]
fn a_file_named_after_a_kind_must_not_be_empty() {
    let (directory, node) = create_directory_without_node();
    let path = write_file(&directory, "nodes.yaml", "\n");
    for output in [
        read_path(&directory),
        read_path(path),
        read_stdin(build_tar(&directory)),
    ] {
        output.assert_error(&["nodes.yaml: the file is empty"]);
    }
    write_file(&directory, "nodes.yaml", "NAME STATUS\nworker-1 Ready\n");
    read_path(&directory).assert_error(&["nodes.yaml", "expected Kubernetes objects"]);

    write_file(&directory, "nodes.yaml", node);
    write_file(&directory, "values.yaml", "");
    write_file(&directory, "agents.yaml", "domains: [lab.example]");
    let output = read_path(&directory);
    assert!(
        output.code == 1
            && output
                .stderr
                .contains("values.yaml: skipped: the file is empty"),
        "{output:?}"
    );
    write_file(&directory, "inventory.yaml", "");
    read_path(&directory).assert_error(&["inventory.yaml: the file is empty"]);
}

#[test]
fn an_archive_or_directory_without_supported_objects_is_an_error() {
    let directory = TempDir::new().unwrap();
    write_file(
        &directory,
        "pod.yaml",
        to_yaml(&build_object("v1", "Pod", "a", START)),
    );
    write_file(
        &directory,
        "a.yaml",
        "apiVersion: v1\nkind: ConfigMapList\nitems: []\n",
    );
    for output in [
        read_path(&directory),
        read_stdin(build_tar(&directory)),
        read_stdin(build_zip(&directory, "/")),
    ] {
        output.assert_error(&["found no CertificateSigningRequests, Nodes or inventory"]);
    }
    read_stdin(b"7z\xbc\xaf\x27\x1c\0\x04").assert_error(&["7z", "not supported"]);
}

#[test]
fn an_insights_archive_is_named_as_unsupported() {
    for path in [
        "config/node/worker-0.json",
        "insights-operator/gathers.json",
    ] {
        let directory = TempDir::new().unwrap();
        write_file(
            &directory,
            path,
            json!({"metadata": {"name": "worker-0"}}).to_string(),
        );
        read_stdin(build_tar(&directory))
            .assert_error(&[path, "Insights archives are not supported"]);
    }
}

#[test]
fn dumps_of_two_clusters_are_an_error() {
    let [dns, infrastructure] = build_openshift_config().try_into().unwrap();
    let namespace = build_object("v1", "Namespace", "kube-system", START);
    for (object, field) in [
        (&dns, "spec.baseDomain"),
        (&infrastructure, "metadata.uid"),
        (&namespace, "metadata.uid"),
    ] {
        let directory = TempDir::new().unwrap();
        let [first, second] = ["red", "blue"].map(|cluster| {
            write_file(
                &directory,
                &format!("{cluster}.yaml"),
                to_yaml(&object.clone().with_field(field, cluster)),
            )
        });
        let output = run_cli(&[
            "hosts",
            "--from",
            first.to_str().unwrap(),
            "--from",
            second.to_str().unwrap(),
        ]);
        output.assert_error(&[
            "two clusters",
            field,
            "red.yaml",
            "blue.yaml",
            "--inventory-from",
        ]);
    }
}

#[test]
fn inventory_from_takes_only_the_inventory_of_another_cluster() {
    let (directory, host) = (TempDir::new().unwrap(), HostFixture::new(0));
    let csr = host.build_client_csr();
    let spoke = [
        build_openshift_config(),
        vec![csr.clone(), HostFixture::new(1).build_agent("red")],
    ]
    .concat();
    // The hub's own Node has the same name, and would hold the request.
    let hub_dns = build_openshift_config()
        .remove(0)
        .with_field("spec.baseDomain", "hub.example");
    write_file(&directory, "spoke.json", build_list(&spoke).to_string());
    write_file(
        &directory,
        "hub.json",
        build_list(&[hub_dns, host.build_node(), host.build_agent("red")]).to_string(),
    );
    let run_command = |args: &[&str]| {
        let mut command = build_command(args);
        command
            .args([
                "--from",
                "spoke.json",
                "--inventory-from",
                "hub.json",
                "-o",
                "json",
            ])
            .current_dir(&directory);
        CommandOutput::capture(&mut command, b"")
    };
    assert_eq!(
        run_command(&["approve", "--cluster-name", "red"]).get_entry(csr.get_name())["verdict"],
        "approve"
    );
    assert_eq!(
        run_command(&["hosts", "--cluster-name", "red"]).parse_json()["hosts"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    run_command(&["approve"]).assert_error(&["--cluster-name is required with --inventory-from"]);
}

#[test]
fn a_redacted_address_is_reported_with_its_file_and_field() {
    for mask in [
        "***HIDDEN***",
        "x-ipv4-0000000001-x",
        "xxx.xxx.xxx.xxx",
        "REDACTED",
    ] {
        let directory = TempDir::new().unwrap();
        let host = HostFixture::new(0)
            .build_host()
            .with_field("status.hardware.nics.0.ip", "PLACEHOLDER");
        let path = write_file(
            &directory,
            "host.yaml",
            to_yaml(&host).replace("PLACEHOLDER", mask),
        );
        let output = run_cli(&["hosts", "--from", path.to_str().unwrap()]);
        let message = "status.hardware.nics.ip is redacted";
        assert!(
            output.stderr.contains(&format!(
                "host.yaml: BareMetalHost {}: {message}",
                host.get_name()
            )),
            "{output:?}"
        );
        assert!(
            output.code == 0 && output.stdout.contains(message),
            "{output:?}"
        );
    }
}

#[test]
fn an_invalid_file_of_other_kinds_does_not_fail_a_dump() {
    let (directory, node) = create_directory_without_node();
    write_file(&directory, "saved.yaml", &node);
    let owner = "  metadata:\n    ownerReferences:\n    - apiVersion: v1\n      kind: Node\n";
    let redacted =
        "  status:\n    ip: ***HIDDEN***\n    f:***HIDDEN***: 1\n    f:***HIDDEN***: 2\n";
    write_file(
        &directory,
        "redacted.yaml",
        format!("- apiVersion: longhorn.io/v1beta1\n  kind: Node\n{owner}{redacted}"),
    );
    write_file(
        &directory,
        "configmaps.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: a}\ndata: [",
    );
    write_file(&directory, "leases.yaml", "");
    assert_eq!(read_path(&directory).stdout, get_expected_output().stdout);

    let invalid = format!("- apiVersion: longhorn.io/v1beta1\n  kind: Node\n{owner}  spec: [");
    write_file(&directory, "leases.yaml", &invalid);
    let output = read_path(&directory);
    assert!(
        output.code == 1
            && output
                .stderr
                .contains("leases.yaml: skipped an invalid file"),
        "{output:?}"
    );
    write_file(&directory, "leases.yaml", format!("{invalid}\n---\n{node}"));
    read_path(&directory).assert_error(&["leases.yaml"]);
}

#[test]
fn leases_and_admission_records_are_read_only_in_their_namespaces() {
    for path in [
        "image/namespaces/kube-node-lease/coordination.k8s.io/leases/a.yaml",
        "image/namespaces/kube-metal-csr-approver/core/configmaps.yaml",
    ] {
        let directory = create_must_gather();
        write_file(&directory, path, "items: [");
        read_path(&directory).assert_error(&[path]);
    }
    let lease = json!({"apiVersion": "coordination.k8s.io/v9", "kind": "Lease", "metadata": {"namespace": "a"}});
    assert_eq!(
        read_objects(&[build_objects(), vec![lease]].concat()),
        get_expected_output()
    );
}

#[test]
fn an_unsupported_api_version_is_an_error() {
    let host = HostFixture::new(0)
        .build_host()
        .with_field("apiVersion", "metal3.io/v2");
    let typed_list = json!({"apiVersion": "metal3.io/v2", "kind": "BareMetalHostList", "items": [{"metadata": {"name": "a"}}]});
    for object in [host, typed_list] {
        read_stdin(object.to_string()).assert_error(&[
            "standard input",
            "BareMetalHost",
            "metal3.io/v2",
            "v1alpha1",
        ]);
    }
}

#[test]
fn a_host_saved_in_two_api_versions_is_read_as_v1alpha1() {
    let host = HostFixture::new(0);
    let [alpha, beta] = [host.build_host(), host.build_v1beta1_host()];
    for copies in [[alpha.clone(), beta.clone()], [beta, alpha]] {
        let output = read_objects(
            &[
                &copies[..],
                &build_openshift_config(),
                &[host.build_client_csr()],
            ]
            .concat(),
        );
        assert!(
            output.code == 0 && !output.stderr.contains("HardwareData"),
            "{output:?}"
        );
    }
}

#[test]
fn inventory_without_a_namespace_is_in_the_inventory_namespace() {
    let remove_namespace = |object: Value| object.with_field("metadata.namespace", Value::Null);
    assert_eq!(
        read_objects(
            &build_objects()
                .into_iter()
                .map(remove_namespace)
                .collect::<Vec<_>>()
        ),
        get_expected_output()
    );
    let host = HostFixture::new(0).build_host();
    let mut command = build_command(&["hosts", "--from", "-", "-n", "lab", "-o", "json"]);
    let output = CommandOutput::capture(
        &mut command,
        remove_namespace(host.clone()).to_string().as_bytes(),
    );
    assert!(
        output.stdout.contains(&format!("lab/{}", host.get_name())),
        "{output:?}"
    );
}

#[test]
fn the_newer_of_two_copies_is_used_in_either_order() {
    let pending = HostFixture::new(0)
        .build_client_csr()
        .with_field("metadata.resourceVersion", "9");
    let approved =
        with_condition(pending.clone(), "Approved").with_field("metadata.resourceVersion", "10");
    for copies in [[pending.clone(), approved.clone()], [approved, pending]] {
        assert!(
            read_objects(&copies)
                .stdout
                .starts_with("No pending requests")
        );
    }
}

#[test]
fn copies_with_and_without_managed_fields_do_not_conflict() {
    let plain = with_condition(HostFixture::new(0).build_client_csr(), "Approved");
    let managed = plain.clone().with_field(
        "metadata.managedFields",
        json!([{"manager": "oc", "subresource": "approval"}]),
    );
    let explain_csr = |copies: &[&Value]| {
        let mut command = build_command(&["explain", plain.get_name(), "--from", "-"]);
        CommandOutput::capture(&mut command, json!(copies).to_string().as_bytes())
    };
    let expected = explain_csr(&[&managed]);
    assert!(expected.stdout.contains("\"oc\""), "{expected:?}");
    assert_eq!(explain_csr(&[&plain, &managed]), expected);
    assert_eq!(explain_csr(&[&managed, &plain]), expected);

    let pending = HostFixture::new(0).build_client_csr();
    let output = read_objects(&[
        pending.clone(),
        pending.with_field("spec.expirationSeconds", 600),
    ]);
    assert!(
        output.stdout.contains("two copies with the same version"),
        "{output:?}"
    );
}

#[test]
fn an_invalid_file_of_a_supported_kind_is_an_error_with_its_line() {
    let directory = create_must_gather();
    write_file(
        &directory,
        &format!("{NODES_DIRECTORY}/a.yaml"),
        "kind: Node\nmetadata:\n  name: a: SECRET\nspec: {}\n",
    );
    write_file(&directory, &format!("{NODES_DIRECTORY}/b.yaml"), "[");
    let output = read_path(&directory);
    output.assert_error(&[
        "nodes/a.yaml",
        "mapping values are not allowed",
        "line 3, column 10",
    ]);
    assert!(
        !output.stderr.contains("SECRET") && output.stdout.is_empty(),
        "{output:?}"
    );

    read_stdin("{\"kind\": \"Node\",\n oops").assert_error(&["key must be a string at line 2"]);
    read_stdin("apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Node\n")
        .assert_error(&["line 4", "truncated"]);
    read_stdin("apiVersion: v1\nkind: Node\n").assert_error(&["no metadata.name"]);
    read_stdin("kind: Node\nmetadata: {name: a}\n").assert_error(&["no apiVersion"]);
    read_stdin("apiVersion: v1\nkind: List\nitems: [metadata: {name: a}]")
        .assert_error(&["\"a\" has no kind"]);
    read_stdin(to_yaml(&build_node("a", START, &[])).repeat(2))
        .assert_error(&["duplicate", "apiVersion"]);
    read_stdin("apiVersion: v1\nkind: node\n")
        .assert_error(&["invalid kind \"node\"", "expected Node"]);
    for typo in ["Nod", "Nodes", "Ndoe"] {
        read_stdin(format!("apiVersion: v1\nkind: {typo}\n"))
            .assert_error(&[typo, "expected Node"]);
    }
    read_stdin("NAME AGE\ncsr-1 5m\n").assert_error(&["expected Kubernetes objects"]);
    read_path("/nonexistent").assert_error(&["/nonexistent"]);
}

#[test]
fn a_dump_that_lacks_a_kind_says_how_to_collect_it() {
    let host = HostFixture::new(0);
    for (objects, expected) in [
        (vec![host.build_client_csr()], "get nodes -o yaml"),
        (
            vec![host.build_client_csr()],
            "get baremetalhosts.metal3.io,machines.machine.openshift.io -n openshift-machine-api",
        ),
        (
            build_openshift_config()[..1].to_vec(),
            "serving requests are held; collect with: oc get infrastructures",
        ),
        (
            host.build_cluster_api_objects("v1beta2", "red"),
            "get clusters.cluster.x-k8s.io -n openshift-machine-api",
        ),
        (
            vec![host.build_v1beta1_host()],
            "get hardwaredata.metal3.io -n",
        ),
        (
            host.build_tinkerbell_objects("v1beta2")[..1].to_vec(),
            "get machines.cluster.x-k8s.io -n",
        ),
        (
            host.build_tinkerbell_objects("v1beta2")[1..].to_vec(),
            "get hardware.tinkerbell.org -n",
        ),
    ] {
        let output = read_objects(&objects);
        assert!(output.stderr.contains(expected), "{output:?}");
    }
    let output = run_cli(&[
        "approve",
        "--recover",
        "--from",
        "examples/stalled-lab.yaml",
    ]);
    assert!(
        output
            .stderr
            .contains("oc get leases.coordination.k8s.io -n kube-node-lease"),
        "{output:?}"
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let directory = TempDir::new().unwrap();
    let huge = directory.path().join("huge.yaml");
    fs::File::create(&huge).unwrap().set_len(2 << 30).unwrap();
    read_path(huge).assert_error(&["limit of 1024 MiB"]);
    write_file(&directory, &format!("deep/{}a.yaml", "a/".repeat(70)), "");
    read_path(directory.path().join("deep")).assert_error(&["limit of 64 directories"]);

    let list = build_list(&build_objects()).to_string().into_bytes();
    let compress_repeatedly =
        |layer_count| (0..layer_count).fold(list.clone(), |bytes, _| compress_bytes("gz", &bytes));
    assert_eq!(read_stdin(compress_repeatedly(8)), get_expected_output());
    read_stdin(compress_repeatedly(9)).assert_error(&["limit of 8 layers"]);
    let mut header = tar::Header::new_gnu();
    header.set_path("a.log").unwrap();
    header.set_size(101 << 30);
    header.set_cksum();
    read_stdin(header.as_bytes()).assert_error(&["limit of 100 GiB"]);

    read_stdin(format!(
        "{}1{}",
        "{\"items\":".repeat(5000),
        "}".repeat(5000)
    ))
    .assert_error(&["recursion limit"]);
    read_stdin(format!("items: {}", "[".repeat(5000))).assert_error(&["recursion limit"]);
    let aliases = (1..30).map(|level| {
        format!(
            "a{level}: &a{level} [*a{0}, *a{0}, *a{0}, *a{0}]\n",
            level - 1
        )
    });
    read_stdin(format!("a0: &a0 x\n{}", aliases.collect::<String>()))
        .assert_error(&["anchor", "limit"]);
}
