//! Through each outage: no wrong approval, and no legitimate CSR lost.

use fixtures::*;
use rules::model::resource::Kind;
use serde_json::Value;

use crate::harness::*;

const IMPERSONATOR_CSR: &str = "impersonator";

/// Starts a controller behind a proxy, with hosts 0 and 1 that have not joined.
fn start_controller(cluster: &TestCluster) -> (Controller, Proxy) {
    cluster.create_objects(
        [0, 1]
            .into_iter()
            .flat_map(|number| HostFixture::new_recent(number).build_ipi_objects()),
    );
    let proxy = Proxy::new(cluster);
    (Controller::start(&proxy.kubeconfig, &[]), proxy)
}

/// Host 1's Node, a CSR for host 1 that a controller without that Node would approve, and host 0's
/// legitimate CSR.
fn build_changes() -> [Value; 3] {
    [
        HostFixture::new_recent(1).build_node(),
        with_creation_time(build_client_csr("worker-1"), minutes_ago(0))
            .with_field("metadata.name", IMPERSONATOR_CSR),
        with_creation_time(HostFixture::new(0).build_client_csr(), minutes_ago(0)),
    ]
}

#[track_caller]
fn assert_changes_are_decided(cluster: &TestCluster, controller: &Controller) {
    cluster.wait_for_approval(HostFixture::new(0).build_client_csr().get_name());
    controller.wait_for_hold(IMPERSONATOR_CSR, "HostAlreadyJoined");
    assert!(!cluster.is_approved(IMPERSONATOR_CSR));
}

#[test]
#[ignore = "needs an API server"]
fn the_api_server_restarts() {
    let mut cluster = TestCluster::start_openshift();
    let (controller, _proxy) = start_controller(&cluster);
    cluster.server.kill();
    controller.wait_until_unready("cannot reach the API server");
    cluster.write_to_etcd(&build_changes());
    cluster.server.restart();
    cluster.wait_until_ready();
    assert_changes_are_decided(&cluster, &controller);
}

#[test]
#[ignore = "needs an API server"]
fn etcd_restarts() {
    let mut cluster = TestCluster::start_openshift();
    let (controller, _proxy) = start_controller(&cluster);
    cluster.etcd.send_signal("TERM");
    cluster.etcd.wait_for_exit();
    cluster.etcd.restart();
    wait_until("etcd serves again", || {
        cluster.api.try_get("/api/v1/namespaces/default").is_some()
    });
    cluster.wait_until_ready();
    cluster.create_objects(build_changes());
    assert_changes_are_decided(&cluster, &controller);
}

#[test]
#[ignore = "needs an API server"]
fn watches_break_and_recover() {
    TestCluster::start_openshift().run_cases(&[
        a_watch_expires,
        the_connections_hang,
        a_permission_is_revoked_and_restored,
    ]);
}

fn a_watch_expires(cluster: &TestCluster) {
    let (controller, proxy) = start_controller(cluster);
    let [node, csrs @ ..] = build_changes();
    proxy.lock_faults().expired_watch = Some(NODE_WATCH_CALL);
    // This Node's event is the one that is lost.
    cluster.create_objects([node]);
    wait_until("the Nodes are listed again", || {
        proxy.count_calls(NODE_LIST_CALL) == 2
    });
    cluster.create_objects(csrs);
    assert_changes_are_decided(cluster, &controller);
}

fn the_connections_hang(cluster: &TestCluster) {
    let (controller, proxy) = start_controller(cluster);
    let connection_count = proxy.lock_faults().connection_count;
    // New connections hang too at first, so that the error stays visible.
    proxy.lock_faults().dead_connections = usize::MAX;
    cluster.create_objects(build_changes());
    controller.wait_until_unready("no response from");
    proxy.lock_faults().dead_connections = connection_count;
    assert_changes_are_decided(cluster, &controller);
}

fn a_permission_is_revoked_and_restored(cluster: &TestCluster) {
    let (controller, proxy) = start_controller(cluster);
    cluster.run_kubectl(&[
        "delete",
        "rolebinding",
        "-n",
        NAMESPACE,
        "metal-csr-approver-inventory",
    ]);
    controller.wait_until_unready("missing permission to");
    cluster.create_objects(build_changes());
    let count_lists = || {
        proxy.count_calls(
            "GET /apis/metal3.io/v1alpha1/namespaces/openshift-machine-api/baremetalhosts?limit",
        )
    };
    let list_count = count_lists();
    wait_until("the list is retried twice", || {
        count_lists() >= list_count + 2
    });
    assert_eq!(proxy.count_calls(APPROVAL_CALL), 0);
    cluster.run_kubectl(&["apply", "-k", &format!("{ROOT}/manifests")]);
    assert_changes_are_decided(cluster, &controller);
}

#[test]
#[ignore = "needs an API server"]
fn crds_are_installed_after_the_start() {
    let (cluster, host) = (
        TestCluster::start_with_manifests(),
        HostFixture::new_recent(0),
    );
    let (controller, csr_name) = (
        cluster.start_controller(&[]),
        cluster.submit_csr(host.build_client_csr()),
    );
    controller.wait_for_hold(&csr_name, "NoMatchingHost");
    cluster.install_crds(&Crds::Own, &[Kind::BareMetalHost]);
    cluster.create_objects([host.build_host()]);
    controller.wait_for_hold(&csr_name, "UntrustedDomain");
    cluster.install_crds(&Crds::Own, &[Kind::Dns, Kind::Infrastructure]);
    cluster.create_objects(build_openshift_config());
    cluster.wait_for_approval(&csr_name);
}
