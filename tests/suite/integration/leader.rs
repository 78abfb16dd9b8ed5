//! Leader election. The benchmark times the takeovers.

use std::{collections::HashSet, time::Duration};

use fixtures::*;
use serde_json::Value;

use crate::harness::*;

const LEASE_PATH: &str =
    "/apis/coordination.k8s.io/v1/namespaces/metal-csr-approver/leases/metal-csr-approver";

/// A leader behind a proxy, and a standby.
fn start_replicas(cluster: &TestCluster) -> (Controller, Proxy, Controller) {
    cluster.create_objects(HostFixture::new_recent(0).build_ipi_objects());
    let proxy = Proxy::new(cluster);
    let leader = Controller::start(&proxy.kubeconfig, &["--leader-elect"]);
    leader.wait_for_metric("leader 1");
    (leader, proxy, cluster.start_controller(&["--leader-elect"]))
}

fn get_lease_holder(cluster: &TestCluster) -> Value {
    cluster.api.get(LEASE_PATH)["spec"]["holderIdentity"].take()
}

#[test]
#[ignore = "needs an API server"]
fn one_replica_approves_at_a_time() {
    TestCluster::start_openshift().run_cases(&[
        only_the_leader_approves_and_a_killed_one_is_replaced,
        a_stopped_leader_releases_the_lease,
        a_suspended_leader_writes_nothing_when_it_resumes,
        a_leader_that_cannot_renew_stops_before_it_is_replaced,
        the_leader_keeps_its_lease_over_a_slow_link,
    ]);
}

fn only_the_leader_approves_and_a_killed_one_is_replaced(cluster: &TestCluster) {
    let host = HostFixture::new(0);
    let (mut leader, _proxy, standby) = start_replicas(cluster);
    cluster.wait_for_approval(&cluster.submit_csr(host.build_client_csr()));
    assert_eq!(standby.list_decisions(), [] as [Value; 0]);
    leader.process.kill();
    let (second_name, serving) = (
        cluster.submit_csr(build_client_csr("worker-0")),
        cluster.submit_csr(host.build_serving_csr()),
    );
    cluster.wait_for_approval(&serving);
    standby.wait_for_hold(&second_name, "HostAlreadyClaimed");
}

fn a_stopped_leader_releases_the_lease(cluster: &TestCluster) {
    let (mut leader, _proxy, standby) = start_replicas(cluster);
    standby.process.send_signal("STOP");
    leader.process.send_signal("TERM");
    assert_eq!(leader.process.wait_for_exit(), 0);
    assert!(get_lease_holder(cluster).is_null());
    standby.process.send_signal("CONT");
    cluster.wait_for_approval(&cluster.submit_csr(HostFixture::new(0).build_client_csr()));
}

fn a_suspended_leader_writes_nothing_when_it_resumes(cluster: &TestCluster) {
    let (leader, proxy, standby) = start_replicas(cluster);
    leader.process.send_signal("STOP");
    // The leader will see this one first, alone. The standby sees both, and takes the newer.
    let older = cluster.submit_csr(build_client_csr("worker-0"));
    cluster.wait_for_approval(&cluster.submit_csr(HostFixture::new(0).build_client_csr()));
    standby.wait_for_hold(&older, "HostAlreadyClaimed");
    leader.process.send_signal("CONT");
    leader.process.wait_for_log("synced, standing by");
    assert_eq!(
        proxy.count_calls(APPROVAL_CALL) + proxy.count_calls(CLAIM_CALL),
        0
    );
}

fn a_leader_that_cannot_renew_stops_before_it_is_replaced(cluster: &TestCluster) {
    let (leader, proxy, standby) = start_replicas(cluster);
    let holder = get_lease_holder(cluster);
    proxy
        .lock_faults()
        .stalled
        .push("/metal-csr-approver/leases");
    leader.wait_for_metric("leader 0");
    assert_eq!(get_lease_holder(cluster), holder);
    cluster.wait_for_approval(&cluster.submit_csr(HostFixture::new(0).build_client_csr()));
    standby.wait_for_metric("leader 1");
    assert_eq!(
        proxy.count_calls(APPROVAL_CALL) + proxy.count_calls(CLAIM_CALL),
        0
    );
}

fn the_leader_keeps_its_lease_over_a_slow_link(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    cluster.create_objects(host.build_ipi_objects());
    let link = Tunnel::start_link(cluster, Duration::from_millis(1200));
    let leader = Controller::start(&link.write_kubeconfig(cluster), &["--leader-elect"]);
    leader.wait_for_metric("leader 1");
    let (standby, holder) = (
        cluster.start_controller(&["--leader-elect"]),
        get_lease_holder(cluster),
    );
    cluster.wait_for_approval(&cluster.submit_csr(host.build_client_csr()));
    // Eight renewals take longer than the Lease's duration. If this machine stalls for two seconds,
    // the leader rightly pauses, and the count restarts.
    let (mut renew_times, mut resume_count) = (HashSet::new(), 0);
    wait_until(
        "the leader approves without a pause for eight renewals",
        || {
            let previous_count = std::mem::replace(
                &mut resume_count,
                leader.list_log_lines("synced, approving").len(),
            );
            if previous_count != resume_count || leader.read_metric("leader") == 0 {
                renew_times.clear();
            }
            renew_times.insert(cluster.api.get(LEASE_PATH)["spec"]["renewTime"].take());
            renew_times.len() > 8
        },
    );
    assert_eq!(get_lease_holder(cluster), holder);
    assert_eq!(standby.list_decisions(), [] as [Value; 0]);
}
