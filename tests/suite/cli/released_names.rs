//! Names that scripts, policy files and dashboards depend on. A release may add to these lists,
//! never remove.

use std::fs;

use serde_json::Value;

use crate::harness::{ROOT, run_cli};

/// Asserts that `text` contains each whitespace-separated name in `names` as a whole word.
#[track_caller]
fn assert_contains_names(text: &str, names: &str) {
    let words: Vec<&str> = text
        .split(|c: char| !c.is_alphanumeric() && !"-_/".contains(c))
        .collect();
    for name in names.split_whitespace() {
        assert!(
            words.contains(&name),
            "released name {name} is missing from: {text}"
        );
    }
}

fn read_project_file(path: &str) -> String {
    fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

#[test]
fn commands_and_flags_keep_their_names() {
    let shared = "--kubeconfig --context -n --inventory-namespace --cluster-name \
                  --inventory-kubeconfig --inventory-context --inventory-in-cluster --policy \
                  --domain --address-range --dns-server --kubelet-ca";
    for (command, names) in [
        (
            "approve",
            "--from -o --output table json yaml --dry-run --recover --host --wait --timeout \
             --expect --except",
        ),
        ("explain", "--from -o --output"),
        (
            "hosts",
            "--from -o --output --export --import --join-for --inventory-from --controller",
        ),
        (
            "run",
            "--leader-elect --lease-name --listen --log-format text json",
        ),
        ("diagnose", "--from -o --output markdown --draft-policy"),
        ("history", "--since -o --output --from"),
        ("credentials", "create revoke"),
    ] {
        assert_contains_names(
            &run_cli(&[command, "--help"]).stdout,
            &format!("{shared} {names}"),
        );
    }
    assert_contains_names(
        &run_cli(&["policy", "--help"]).stdout,
        "check schema --policy",
    );
    assert_contains_names(&run_cli(&["completions", "--help"]).stdout, "bash");
}

#[test]
fn policy_keys_chart_values_and_alerts_keep_their_names() {
    assert_contains_names(
        &run_cli(&["policy", "schema"]).stdout,
        "domains joinWindow addressRanges reservedAddresses bootstrapIdentities username group \
         recoverUntil hosts name names addresses macs joinUntil dnsServers renewal caFile \
         caConfigMap limits namePattern networks maxLifetime approveClient approveServing \
         requestor requireHostCredential",
    );
    assert_contains_names(
        &read_project_file("chart/values.yaml"),
        "image imagePullPolicy imagePullSecrets replicas policy inventoryNamespaces clusterNames \
         hosted kubeconfigSecret kubeconfigKey hostNetwork port logFormat createNamespace \
         serviceMonitor alerts resources nodeSelector tolerations",
    );
    assert_contains_names(
        &read_project_file("chart/alerts.yaml"),
        "KubeletCSRHeld KubeletCSRHoldOverridden KubeletCSRApproverNotApproving \
         KubeletCSRApproverCannotWrite KubeletCSRApproverAbsent KubeletCSRApproverPolicyInvalid",
    );
}

/// `every_reason_code_has_its_heading` ties the headings to the enum.
#[test]
fn reason_codes_keep_their_names() {
    let page = read_project_file("docs/reasons.md");
    assert_contains_names(
        &page
            .lines()
            .filter(|line| line.starts_with("### "))
            .collect::<Vec<_>>()
            .join(" "),
        "UnknownRequestor MalformedRequest BadSignature UnsupportedKey WrongSubject WrongUsages \
         UnexpectedExtension MissingSans RequestorMismatch PlaceholderName ReservedName \
         NoMatchingHost UntrustedDomain AmbiguousName HostNotLive HostOfAnotherCluster \
         ClusterNameRequired UnreadableObject NodeExists NodeSilent HostAlreadyJoined \
         RequestTooEarly JoinWindowClosed HostAlreadyClaimed NameNotInInventory NameOfAnotherHost \
         NameOfAnotherNode AddressNotInInventory AddressOfAnotherHost AddressOfAnotherNode \
         ReservedAddress LookupPending DnsNoSuchName DnsNoAnswer NoCurrentCertificate \
         NameOutsidePattern AddressOutsideNetworks LifetimeTooLong",
    );
}

#[test]
fn progress_stages_and_annotations_keep_their_names() {
    use analysis::host_status::Stage;
    use rules::inventory::{ADDRESSES_ANNOTATION, NAMES_ANNOTATION, RECOVER_ANNOTATION};
    use strum::IntoEnumIterator;

    let released = "NotProvisioned Waiting Held Asking Admitted Silent Joined Serving";
    assert_contains_names(
        &serde_json::to_string(&Stage::iter().collect::<Vec<_>>()).unwrap(),
        released,
    );
    assert_contains_names(
        &Stage::iter()
            .map(|stage| stage.to_string())
            .collect::<Vec<_>>()
            .join(" "),
        released,
    );
    assert_eq!(
        [NAMES_ANNOTATION, ADDRESSES_ANNOTATION, RECOVER_ANNOTATION],
        [
            "metal-csr-approver/names",
            "metal-csr-approver/addresses",
            "metal-csr-approver/recover-until"
        ]
    );
}

/// Every key of `value`, as a path from the root. Array indexes are left out.
fn list_key_paths(value: &Value, prefix: &str) -> Vec<String> {
    match value {
        Value::Array(items) => items
            .iter()
            .flat_map(|item| list_key_paths(item, prefix))
            .collect(),
        Value::Object(entries) => entries
            .iter()
            .flat_map(|(key, value)| {
                let path = format!("{prefix}{key}");
                list_key_paths(value, &format!("{path}/"))
                    .into_iter()
                    .chain([path])
            })
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn json_keys_keep_their_names() {
    for (args, paths) in [
        (
            &["approve"][..],
            "dryRun requests/name requests/kind requests/node requests/host requests/verdict \
             requests/message requests/nearest requests/requestor requests/created \
             requests/approved requests/reasons/code requests/reasons/message \
             requests/reasons/remedy requests/reasons/command",
        ),
        (
            &["explain", "csr-h2v9p"],
            "name kind node host verdict reasons requestor created signer groups usages key \
             dnsNames addresses settled inventory/objects inventory/names inventory/addresses \
             checks/passed checks/code checks/detail",
        ),
        (
            &["explain", "csr-x5m4j"],
            "candidates/host candidates/why candidates/step candidates/command",
        ),
        (
            &["hosts"],
            "trustedDomains nodesWithoutHost heldRequestsWithoutHost hostsOfOtherClusters \
             hosts/host hosts/state hosts/live hosts/open hosts/windowCloses hosts/names \
             hosts/addresses hosts/node hosts/progress hosts/detail hosts/troubles",
        ),
    ] {
        let report = run_cli(&[args, &["--from", "examples", "-o", "json"]].concat()).parse_json();
        assert_contains_names(&list_key_paths(&report, "").join(" "), paths);
    }
}

#[test]
fn the_crates_the_chart_and_the_image_have_one_version() {
    let version = env!("CARGO_PKG_VERSION");
    let parse_yaml = |path| serde_saphyr::from_str::<Value>(&read_project_file(path)).unwrap();
    let chart = parse_yaml("chart/Chart.yaml");
    assert_eq!(
        [&chart["version"], &chart["appVersion"]],
        [version; 2],
        "run scripts/set-version"
    );
    let image = format!("localhost/metal-csr-approver:{version}");
    assert_eq!(parse_yaml("chart/values.yaml")["image"], image);
    assert_eq!(
        parse_yaml("manifests/deployment.yaml")["spec"]["template"]["spec"]["containers"][0]["image"],
        image
    );
    for name in ["analysis", "rules", "writer"] {
        assert!(
            read_project_file(&format!("crates/{name}/Cargo.toml"))
                .contains("\nversion.workspace = true")
        );
    }
    let output = run_cli(&["--version"]).stdout;
    let pattern = format!(
        r"^metal-csr-approver {}( \([0-9a-f]{{9}}\))?\n$",
        regex::escape(version)
    );
    assert!(
        regex::Regex::new(&pattern).unwrap().is_match(&output),
        "{output}"
    );
}
