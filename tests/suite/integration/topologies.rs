//! Each topology through `hosts`, `approve`, `explain` and `run`, with its example policy.

use std::net::{Ipv4Addr, Ipv6Addr};

use fixtures::*;
use rules::model::resource::Kind;
use serde_json::Value;

use crate::harness::*;

/// `legitimate` is a host's client and serving CSR. `rejected` must be held for `reason`.
fn check_topology(
    cluster: &TestCluster,
    flags: &[&str],
    legitimate: [Value; 2],
    rejected: Value,
    reason: &str,
) {
    let kubeconfig = cluster.create_approver_kubeconfig();
    let run_json = |args: &[&str]| {
        run_cli(&[args, flags, &["--kubeconfig", &kubeconfig, "-o", "json"]].concat())
    };
    let [client, serving] = legitimate;
    let (client, rejected) = (cluster.submit_csr(client), cluster.submit_csr(rejected));
    assert_eq!(
        run_json(&["hosts"]).parse_json()["hosts"][0]["progress"],
        "Asking"
    );
    assert_eq!(
        run_json(&["explain", &rejected]).parse_json()["reasons"][0]["code"],
        reason
    );
    let approved = run_json(&["approve"]);
    assert!(
        approved.code == 1 && cluster.is_approved(&client) && !approved.stdout.contains("SECRET"),
        "{approved:?}"
    );

    let controller = Controller::start(&kubeconfig, flags);
    cluster.wait_for_approval(&cluster.submit_csr(serving));
    controller.wait_for_hold(&rejected, reason);
    assert!(!cluster.is_approved(&rejected));
}

#[test]
#[ignore = "needs an API server"]
fn listed_hosts_need_no_crd() {
    let cluster = TestCluster::start_with_manifests();
    let with_bootstrap_token = |csr: Value| {
        csr.with_field("spec.username", "system:bootstrap:abcdef")
            .with_field("spec.groups", ["system:bootstrappers"])
    };
    let example = std::fs::read_to_string(format!("{ROOT}/policy/listed-hosts.yaml")).unwrap();
    let policy = serde_saphyr::from_str::<Value>(&example)
        .unwrap()
        .with_field("hosts.0.joinUntil", minutes_ago(-60));
    let policy = cluster.write_file("policy.json", policy.to_string());
    let legitimate = [
        with_bootstrap_token(build_client_csr("compute-0")),
        build_serving_csr("compute-0", &["compute-0", "192.0.2.20", "2001:db8:1::20"]),
    ];
    check_topology(
        &cluster,
        &["--policy", &policy],
        legitimate,
        with_bootstrap_token(build_client_csr("compute-9")),
        "NoMatchingHost",
    );
}

#[test]
fn the_example_for_registered_nodes_approves_only_a_nodes_own_name_and_address() {
    let nodes = [
        ("node-1", "192.0.2.21"),
        ("node-2.lab.example", "192.0.2.22"),
        ("node-3.other.example", "192.0.2.23"),
    ];
    let nodes = nodes.map(|(name, address)| build_node(name, START, &[address]));
    for (node, sans, expected) in [
        ("node-1", ["node-1", "192.0.2.21"], "approve"),
        (
            "node-2.lab.example",
            ["node-2.lab.example", "192.0.2.22"],
            "approve",
        ),
        ("node-1", ["node-10", "192.0.2.21"], "hold"),
        ("node-1", ["node-1", "192.0.2.22"], "hold"),
        ("node-1", ["node-1", "192.0.2.1"], "hold"),
        (
            "node-3.other.example",
            ["node-3.other.example", "192.0.2.23"],
            "hold",
        ),
    ] {
        let csr = build_serving_csr(node, &sans);
        let dump = build_list(&[&nodes[..], std::slice::from_ref(&csr)].concat()).to_string();
        let args = [
            "approve",
            "--from",
            "-",
            "--policy",
            "policy/registered-nodes.yaml",
            "-o",
            "json",
        ];
        let output = CommandOutput::capture(&mut build_command(&args), dump.as_bytes());
        assert_eq!(
            output.get_entry(csr.get_name())["verdict"],
            expected,
            "{node} {sans:?}"
        );
    }
}

#[test]
#[ignore = "needs an API server"]
fn an_exported_list_approves_serving_csrs_and_no_client_csr() {
    let (cluster, host) = (
        TestCluster::start_with_manifests(),
        HostFixture::new_recent(0),
    );
    cluster.create_objects([host.build_node()]);
    let policy = cluster.write_file(
        "draft.yaml",
        cluster
            .run_cli(&["hosts", "--export", "--controller=none"])
            .stdout,
    );
    cluster.api.delete(&host.build_node());
    let [client, serving] =
        [host.build_client_csr(), host.build_serving_csr()].map(|csr| cluster.submit_csr(csr));
    let output = cluster.run_cli(&["approve", "--policy", &policy, "-o", "json"]);
    assert_eq!(
        output.get_entry(&client)["reasons"][0]["code"],
        "JoinWindowClosed"
    );
    assert!(cluster.is_approved(&serving));
}

#[test]
#[ignore = "needs an API server"]
fn cluster_api_with_metal3_and_static_addresses() {
    for crds in Crds::list_variants() {
        let cluster = TestCluster::start_empty(Ipv4Addr::LOCALHOST.into());
        cluster.create_namespace("metal3");
        cluster.apply_chart(&["--set", "inventoryNamespaces={metal3}"]);
        let kinds = [
            Kind::BareMetalHost,
            Kind::ClusterApiMachine,
            Kind::Metal3Machine,
            Kind::IpClaim,
            Kind::IpAddress,
        ];
        cluster.install_crds(&crds, &kinds);
        let [own_host, foreign_host] =
            [0, 1].map(|number| HostFixture::new_recent(number).in_namespace("metal3"));
        let version = crds.get_version(Kind::ClusterApiMachine);
        cluster.create_objects(
            [
                own_host.build_cluster_api_objects(version, "red"),
                own_host.build_ipam_objects("198.51.100.7"),
                foreign_host.build_cluster_api_objects(version, "blue"),
            ]
            .concat(),
        );
        cluster
            .run_cli(&["approve", "-n", "metal3"])
            .assert_error(&["--cluster-name", "metal3/blue, metal3/red"]);

        let flags = [
            "-n",
            "metal3",
            "--cluster-name",
            "red",
            "--policy",
            "policy/cluster-api.yaml",
        ];
        let legitimate = [
            build_client_csr("metal-0"),
            build_serving_csr("metal-0", &["metal-0", "198.51.100.7"]),
        ];
        check_topology(
            &cluster,
            &flags,
            legitimate,
            build_client_csr("metal-1"),
            "HostOfAnotherCluster",
        );
    }
}

#[test]
#[ignore = "needs an API server"]
fn tinkerbell_hardware_joins_only_with_an_owner() {
    for crds in Crds::list_variants() {
        let cluster = TestCluster::start_with_manifests();
        cluster.install_crds(&crds, &[Kind::TinkerbellHardware, Kind::ClusterApiMachine]);
        let [mut objects, spare] = [0, 1].map(|number| {
            HostFixture::new_recent(number)
                .build_tinkerbell_objects(crds.get_version(Kind::ClusterApiMachine))
        });
        objects.push(spare[0].clone().with_field("metadata.labels", Value::Null));
        cluster.create_objects(objects);
        let legitimate = [
            build_client_csr("worker-0"),
            build_serving_csr("worker-0", &["worker-0", "192.0.2.20"]),
        ];
        check_topology(
            &cluster,
            &["--policy", "policy/default.yaml"],
            legitimate,
            build_client_csr("worker-1"),
            "HostNotLive",
        );
    }
}

#[test]
#[ignore = "needs an API server"]
fn hosts_that_are_served_only_as_v1beta1_are_read() {
    let (cluster, host) = (
        TestCluster::start_with_manifests(),
        HostFixture::new_recent(0),
    );
    for kind in [Kind::BareMetalHost, Kind::HardwareData] {
        let resource = kind.get_resource();
        cluster.api.create(&build_schemaless_crd(
            resource.kind,
            resource.plural,
            resource.group,
            "v1beta1",
            true,
        ));
        let path = format!("/apis/metal3.io/v1beta1/{}", resource.plural);
        wait_until(&format!("{path} is served"), || {
            cluster.api.try_get(&path).is_some()
        });
    }
    let hardware_data = host
        .build_hardware_data()
        .with_field("apiVersion", "metal3.io/v1beta1");
    cluster.create_objects([host.build_v1beta1_host(), hardware_data]);
    let legitimate = [
        build_client_csr("worker-0"),
        build_serving_csr("worker-0", &["worker-0", "192.0.2.20"]),
    ];
    check_topology(
        &cluster,
        &["--policy", "policy/default.yaml"],
        legitimate,
        build_client_csr("worker-1"),
        "NoMatchingHost",
    );
}

#[test]
#[ignore = "needs an API server"]
fn only_approved_agents_join() {
    for crds in Crds::list_variants() {
        let (cluster, [own_host, unapproved]) = (
            TestCluster::start_with_manifests().into_openshift(&crds),
            [0, 1].map(HostFixture::new_recent),
        );
        cluster.install_crds(&crds, &[Kind::Agent]);
        cluster.create_objects([
            own_host.build_agent("red"),
            unapproved
                .build_agent("red")
                .with_field("spec.approved", false),
        ]);
        let flags = ["--cluster-name", "red", "--policy", "policy/agents.yaml"];
        check_topology(
            &cluster,
            &flags,
            [own_host.build_client_csr(), own_host.build_serving_csr()],
            unapproved.build_client_csr(),
            "HostNotLive",
        );
    }
}

#[test]
#[ignore = "needs an API server"]
fn a_hosted_control_plane_over_ipv6_alone() {
    for crds in Crds::list_variants() {
        let hub = TestCluster::start_empty(Ipv6Addr::LOCALHOST.into());
        ["agents", "clusters-red", "clusters-blue"]
            .into_iter()
            .for_each(|namespace| hub.create_namespace(namespace));
        hub.apply_chart(&[
            "--set",
            "inventoryNamespaces={agents,clusters-red},clusterNames={red},hosted.\
             kubeconfigSecret=guest",
        ]);
        hub.install_crds(
            &crds,
            &[
                Kind::BareMetalHost,
                Kind::Agent,
                Kind::AgentMachine,
                Kind::ClusterApiMachine,
            ],
        );
        let build_v6_host = |number| HostFixture {
            inventory_addresses: vec![HostFixture::new(number).v6],
            ..HostFixture::new_recent(number).in_namespace("agents")
        };
        let ([own_host, foreign_host], version) = (
            [0, 1].map(build_v6_host),
            crds.get_version(Kind::ClusterApiMachine),
        );
        hub.create_objects(
            [
                own_host.build_hosted_objects(version, "red"),
                foreign_host.build_hosted_objects(version, "blue"),
                vec![own_host.build_host(), foreign_host.build_host()],
            ]
            .concat(),
        );

        let guest = TestCluster::start_empty(Ipv6Addr::LOCALHOST.into()).with_manifests();
        let inventory = hub.create_approver_kubeconfig();
        let flags = [
            "--inventory-kubeconfig",
            &inventory,
            "-n",
            "agents,clusters-red",
            "--policy",
            "policy/hosted.yaml",
        ];
        guest
            .run_cli(&[&["hosts"], &flags[..]].concat())
            .assert_error(&["--cluster-name is required"]);
        let legitimate = [
            own_host.build_client_csr(),
            build_serving_csr(&own_host.fqdn, &[&own_host.fqdn, &own_host.v6]),
        ];
        check_topology(
            &guest,
            &[&flags[..], &["--cluster-name", "red"]].concat(),
            legitimate,
            foreign_host.build_client_csr(),
            "HostOfAnotherCluster",
        );
    }
}
