//! `run` on a healthy cluster: its calls, its start and its shutdown.

use std::time::Duration;

use fixtures::*;

use crate::harness::*;

#[test]
#[ignore = "needs an API server"]
fn the_controller_makes_only_the_calls_that_it_needs() {
    TestCluster::start_openshift().run_cases(&[
        a_serving_approval_is_one_call_and_an_idle_controller_only_watches,
        a_lone_client_approval_is_three_sequential_round_trips,
        a_stalled_client_confirmation_does_not_stall_a_serving_approval,
        nothing_is_approved_until_every_watch_has_synced,
        a_dry_run_decides_logs_and_counts_but_only_reads,
    ]);
}

/// Watches and the discovery of missing CRDs go on regardless of CSRs.
fn is_background_call(call: &str) -> bool {
    call.contains("watch=true") || call.starts_with("GET /apis/") && call.matches('/').count() <= 3
}

fn a_serving_approval_is_one_call_and_an_idle_controller_only_watches(cluster: &TestCluster) {
    let hosts: Vec<_> = (0..20).map(HostFixture::new_recent).collect();
    cluster.create_objects(hosts.iter().flat_map(HostFixture::build_ipi_objects));
    let proxy = Proxy::new(cluster);
    let controller = Controller::start(&proxy.kubeconfig, &[]);
    proxy.lock_faults().calls.clear();
    cluster.create_objects(hosts.iter().map(HostFixture::build_serving_csr));
    controller
        .wait_for_metric(r#"decisions_total{kind="serving",verdict="approve",reason="none"} 20"#);
    std::thread::sleep(Duration::from_secs(3));
    let calls = &proxy.lock_faults().calls;
    assert_eq!(
        calls
            .iter()
            .filter(|call| !is_background_call(call))
            .count(),
        hosts.len(),
        "{calls:#?}"
    );
}

fn a_lone_client_approval_is_three_sequential_round_trips(cluster: &TestCluster) {
    let hosts: Vec<_> = (0..100).map(HostFixture::new_recent).collect();
    let proxy = Proxy::new(cluster);
    // Confirmation lists a small collection, and reads single objects from a large one.
    for (host, added_hosts) in [(&hosts[0], &hosts[..2]), (&hosts[1], &hosts[2..])] {
        cluster.write_to_etcd(
            &added_hosts
                .iter()
                .flat_map(HostFixture::build_ipi_objects)
                .collect::<Vec<_>>(),
        );
        let controller = Controller::start(&proxy.kubeconfig, &[]);
        // The latency makes concurrent calls overlap.
        *proxy.lock_faults() = Faults {
            latency: Duration::from_secs(1),
            ..Faults::default()
        };
        assert_eq!(
            controller.wait_for_decision(&cluster.submit_csr(host.build_client_csr()))["verdict"],
            "approve"
        );

        let mut intervals = std::mem::take(&mut *proxy.lock_faults()).call_intervals;
        // The longest chain of calls that each start after the previous one has ended.
        intervals.retain(|(call, _)| !is_background_call(call));
        intervals.dedup_by(|(_, next), (_, previous)| next.start < previous.end);
        let chain: Vec<_> = intervals.iter().map(|(call, _)| call).collect();
        let [confirmation, claim, approval] = chain[..] else {
            panic!("expected three round trips: {chain:#?}")
        };
        assert!(
            confirmation.starts_with("GET") && !confirmation.contains("resourceVersion"),
            "{confirmation}"
        );
        assert!(
            claim.starts_with(CLAIM_CALL) && approval.starts_with(APPROVAL_CALL),
            "{chain:#?}"
        );
    }
}

fn a_stalled_client_confirmation_does_not_stall_a_serving_approval(cluster: &TestCluster) {
    let hosts: Vec<_> = (0..20).map(HostFixture::new_recent).collect();
    cluster.create_objects(hosts.iter().flat_map(HostFixture::build_ipi_objects));
    let proxy = Proxy::new(cluster);
    let controller = Controller::start(&proxy.kubeconfig, &[]);
    *proxy.lock_faults() = Faults {
        stalled: vec!["/nodes?limit", "/nodes?fieldSelector"],
        ..Faults::default()
    };
    cluster.create_objects(hosts.iter().map(HostFixture::build_client_csr));
    proxy.wait_for_call("GET /api/v1/nodes");
    cluster.wait_for_approval(&cluster.submit_csr(hosts[0].build_serving_csr()));
    assert_eq!(
        (
            proxy.count_calls(CLAIM_CALL),
            proxy.count_calls(APPROVAL_CALL)
        ),
        (0, 1)
    );
    assert_eq!(
        controller.read_metric(r#"api_errors_total{verb="list"}"#),
        0,
        "a confirmation timed out first"
    );
    proxy.lock_faults().stalled.clear();
    controller
        .wait_for_metric(r#"decisions_total{kind="client",verdict="approve",reason="none"} 20"#);
}

fn nothing_is_approved_until_every_watch_has_synced(cluster: &TestCluster) {
    let host = HostFixture::new_recent(0);
    cluster.create_objects(host.build_ipi_objects());
    cluster.write_to_etcd(&[host.build_node()]);
    let [client, serving] =
        [host.build_client_csr(), host.build_serving_csr()].map(|csr| cluster.submit_csr(csr));
    let proxy = Proxy::new(cluster);
    proxy.lock_faults().stalled.push("/nodes");
    let controller = Controller::spawn(&proxy.kubeconfig, &[]);
    wait_until("the other collections are watched", || {
        proxy
            .lock_faults()
            .calls
            .iter()
            .filter(|call| call.contains("watch=true"))
            .count()
            >= 7
    });
    controller.wait_until_unready("reading the cluster");
    assert!(controller.admin.try_get("/healthz").is_some());
    assert_eq!(proxy.count_calls(APPROVAL_CALL), 0);
    proxy.lock_faults().stalled.clear();
    controller.wait_for_hold(&client, "NodeExists");
    cluster.wait_for_approval(&serving);
}

fn a_dry_run_decides_logs_and_counts_but_only_reads(cluster: &TestCluster) {
    let (host, proxy) = (HostFixture::new_recent(0), Proxy::new(cluster));
    cluster.create_objects(host.build_ipi_objects());
    let mut controller = Controller::start(&proxy.kubeconfig, &["--dry-run", "--leader-elect"]);
    for (csr, verdict) in [
        (build_client_csr("unlisted"), "hold"),
        (host.build_client_csr(), "approve"),
        (host.build_serving_csr(), "approve"),
    ] {
        let line = controller.wait_for_decision(&cluster.submit_csr(csr));
        assert!(
            line["verdict"] == verdict && line["dry_run"] == true,
            "{line}"
        );
    }
    controller
        .wait_for_metric(r#"decisions_total{kind="client",verdict="approve",reason="none"} 1"#);
    controller.wait_for_metric(r#"held_requests{kind="client",reason="NoMatchingHost"} 1"#);
    controller.process.send_signal("TERM");
    assert_eq!(controller.process.wait_for_exit(), 0);
    for flags in [&[][..], &["--recover"]] {
        assert_eq!(
            run_cli(
                &[
                    &["approve", "--dry-run", "--kubeconfig", &proxy.kubeconfig],
                    flags
                ]
                .concat()
            )
            .code,
            1
        );
    }
    let calls = &proxy.lock_faults().calls;
    assert!(
        calls.iter().all(|call| call.starts_with("GET ")),
        "{calls:#?}"
    );
}
