//! Evidence that is stale, deleted or unreadable never approves.

use fixtures::*;
use serde_json::{Value, json};

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn stale_or_missing_evidence_holds() {
    TestCluster::start_openshift().run_cases(&[
        a_node_created_behind_a_stalled_watch_holds,
        a_recovery_deadline_removed_behind_a_stalled_watch_holds,
        only_the_config_objects_named_cluster_count,
        approve_recovers_only_csrs_newer_than_the_node_lease,
        the_controller_recovers_only_csrs_newer_than_the_node_lease,
        a_dry_run_controller_reads_the_node_lease_too,
        a_kind_served_only_in_an_unknown_version_is_an_error,
    ]);
}

fn a_node_created_behind_a_stalled_watch_holds(cluster: &TestCluster) {
    let (proxy, [joined, legitimate]) = (Proxy::new(cluster), [0, 1].map(HostFixture::new_recent));
    let other_nodes = [10, 11, 12].map(|number| HostFixture::new(number).build_node());
    cluster.create_objects(
        [
            joined.build_ipi_objects(),
            legitimate.build_ipi_objects(),
            other_nodes.to_vec(),
        ]
        .concat(),
    );
    let controller = Controller::start(&proxy.kubeconfig, &[]);
    proxy.lock_faults().stalled.push(NODE_WATCH_CALL);
    // The number of Nodes does not change.
    cluster.create_objects([build_node(&joined.hostname, minutes_ago(0), &[])]);
    cluster.api.delete(&other_nodes[0]);
    let line = controller.wait_for_decision(&cluster.submit_csr(joined.build_client_csr()));
    assert_eq!(
        [&line["verdict"], &line["reasons"]],
        ["hold", "HostAlreadyJoined"]
    );
    cluster.wait_for_approval(&cluster.submit_csr(legitimate.build_client_csr()));
}

fn a_recovery_deadline_removed_behind_a_stalled_watch_holds(cluster: &TestCluster) {
    let hosts = [0, 1].map(|number| HostFixture {
        provision_start: minutes_ago(5000),
        ..HostFixture::new(number)
    });
    let objects = hosts.each_ref().map(|host| {
        host.build_host()
            .with_annotation("recover-until", minutes_ago(-60))
    });
    cluster.write_to_etcd(&objects);
    let proxy = Proxy::new(cluster);
    let controller = Controller::start(&proxy.kubeconfig, &[]);
    proxy.lock_faults().stalled.push("/baremetalhosts?watch");
    cluster.api.send(
        "PATCH",
        &get_object_path(&objects[0]),
        &json!({}).with_annotation("recover-until", Value::Null),
    );
    let line = controller.wait_for_decision(&cluster.submit_csr(hosts[0].build_client_csr()));
    assert_eq!(
        [&line["verdict"], &line["reasons"]],
        ["hold", "JoinWindowClosed"]
    );
    cluster.wait_for_approval(&cluster.submit_csr(hosts[1].build_client_csr()));
}

fn only_the_config_objects_named_cluster_count(cluster: &TestCluster) {
    let (host, config_objects) = (HostFixture::new_recent(0), build_openshift_config());
    cluster.create_objects(host.build_ipi_objects());
    let controller = cluster.start_controller(&["--address-range", "192.0.2.0/24"]);
    for object in &config_objects {
        let other = object.clone().with_field("metadata.name", "other");
        cluster.api.create(&other);
        cluster.api.delete(&other);
    }
    // The first needs the DNS object's base domain, and the second the Infrastructure's VIPs.
    assert_eq!(
        controller.wait_for_decision(&cluster.submit_csr(host.build_serving_csr()))["verdict"],
        "approve"
    );
    let vip_csr = cluster.submit_csr(build_serving_csr(&host.fqdn, &[API_VIP]));
    assert_eq!(
        controller.wait_for_decision(&vip_csr)["reasons"],
        "ReservedAddress"
    );

    cluster.api.delete(&config_objects[1]);
    controller.wait_for_metric(r#"held_requests{kind="serving",reason="ClusterConfigMissing"} 1"#);
    assert!(!cluster.is_approved(&vip_csr));
}

/// An unreachable Node whose last heartbeat is 10 minutes old and whose Lease is 6 minutes old.
/// Returns a CSR created between the two.
fn create_node_with_newer_lease(cluster: &TestCluster, host: &HostFixture) -> String {
    let csr = with_creation_time(build_client_csr(&host.fqdn), minutes_ago(8));
    let node = mark_unreachable(host.build_node(), minutes_ago(10));
    cluster.write_to_etcd(&[
        host.build_host()
            .with_annotation("recover-until", minutes_ago(-60)),
        node,
        csr.clone(),
    ]);
    cluster.create_objects([build_object(
        "coordination.k8s.io/v1",
        "Lease",
        &host.fqdn,
        minutes_ago(0),
    )
    .with_field("metadata.namespace", "kube-node-lease")
    .with_field(
        "spec",
        json!({"holderIdentity": host.fqdn, "renewTime": format!("{:.6}", minutes_ago(6))}),
    )]);
    csr.get_name().into()
}

fn build_old_host() -> HostFixture {
    HostFixture {
        provision_start: minutes_ago(5000),
        ..HostFixture::new(0)
    }
}

fn approve_recovers_only_csrs_newer_than_the_node_lease(cluster: &TestCluster) {
    let host = build_old_host();
    let (older, newer) = (
        create_node_with_newer_lease(cluster, &host),
        cluster.submit_csr(host.build_client_csr()),
    );
    for flags in [&["--dry-run"][..], &[]] {
        let output = cluster.run_cli(&[&["approve", "--recover", "-o", "json"], flags].concat());
        assert_eq!(
            output.list_reason_codes(&older),
            ["NodeSilent", "JoinWindowClosed"],
            "{flags:?}"
        );
        assert_eq!(output.get_entry(&newer)["verdict"], "approve", "{flags:?}");
    }
    assert!(!cluster.is_approved(&older) && cluster.is_approved(&newer));
}

fn the_controller_recovers_only_csrs_newer_than_the_node_lease(cluster: &TestCluster) {
    let host = build_old_host();
    let (older, controller) = (
        create_node_with_newer_lease(cluster, &host),
        cluster.start_controller(&[]),
    );
    assert_eq!(
        controller.wait_for_decision(&older)["reasons"],
        "NodeSilent,JoinWindowClosed"
    );
    cluster.wait_for_approval(&cluster.submit_csr(host.build_client_csr()));
    assert!(!cluster.is_approved(&older));
}

fn a_dry_run_controller_reads_the_node_lease_too(cluster: &TestCluster) {
    let older = create_node_with_newer_lease(cluster, &build_old_host());
    assert_eq!(
        cluster
            .start_controller(&["--dry-run"])
            .wait_for_decision(&older)["reasons"],
        "NodeSilent,JoinWindowClosed"
    );
}

/// Changes a CRD, so it must be the last case.
fn a_kind_served_only_in_an_unknown_version_is_an_error(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    let machine = host.build_machine();
    let object = host
        .build_consumed_host(&machine)
        .with_field("status.provisioning.state", "deprovisioning");
    cluster.create_objects([object.clone(), machine]);
    let (controller, csr_name) = (
        cluster.start_controller(&[]),
        cluster.submit_csr(host.build_client_csr()),
    );
    controller.wait_for_hold(&csr_name, "HostNotLive");

    let crd_path =
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/baremetalhosts.metal3.io";
    let known = cluster.api.get(crd_path)["spec"]["versions"][0].take();
    let versions = [
        known
            .clone()
            .with_field("served", false)
            .with_field("storage", false),
        known.with_field("name", "v7"),
    ];
    cluster
        .api
        .send("PATCH", crd_path, &json!({"spec": {"versions": versions}}));
    wait_until("only v7 is served", || {
        cluster.api.try_get(&get_collection_path(&object)).is_none()
            && cluster.api.try_get("/apis/metal3.io/v7").is_some()
            && cluster
                .api
                .try_get("/apis/metal3.io")
                .is_some_and(|group| group.contains("metal3.io/v7"))
            && cluster
                .api
                .try_get("/apis/metal3.io/v1alpha1")
                .is_some_and(|list| !list.contains("baremetalhosts"))
    });
    cluster
        .run_cli(&["approve"])
        .assert_error(&["baremetalhosts.metal3.io", "v7", "v1alpha1"]);
    controller.wait_until_unready("v7");
    assert!(!cluster.is_approved(&csr_name));
}
