//! `run` under continuous load, and across leader changes.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread::sleep,
    time::{Duration, Instant},
};

use fixtures::{Edit, minutes_ago};
use serde_json::json;

use crate::{
    approval_watch::ApprovalWatch,
    approver::{Approver, read_memory},
    fleet::Fleet,
    harness::{TestCluster, get_object_path},
    setup::{replace_csrs, start_cluster},
    timing::format_with_ratio,
};

fn send_heartbeat(cluster: &TestCluster, fleet: &Fleet, index: usize) {
    let node = &fleet.nodes[index % fleet.nodes.len()];
    let ready = node["status"]["conditions"][0]
        .clone()
        .with_field("lastHeartbeatTime", minutes_ago(0));
    cluster.api.send(
        "PATCH",
        &(get_object_path(node) + "/status"),
        &json!({"status": {"conditions": [ready]}}),
    );
}

/// Starts with `held_count` held CSRs, and adds one and a Node heartbeat about every 20 ms.
pub fn measure_held_flood(host_count: u16, held_count: usize) {
    let (cluster, fleet) = start_cluster(host_count);
    replace_csrs(
        &cluster,
        &(0..held_count)
            .map(|index| fleet.build_held_csr(index))
            .collect::<Vec<_>>(),
    );
    let (kubeconfig, mut floor, is_done) = (
        cluster.create_approver_kubeconfig(),
        None,
        AtomicBool::new(false),
    );
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for index in (held_count..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                cluster.api.create(&fleet.build_held_csr(index));
                send_heartbeat(&cluster, &fleet, index);
                sleep(Duration::from_millis(20));
            }
        });
        for approver in [Approver::Floor, Approver::Run] {
            let (mut watch, mut process) = (
                ApprovalWatch::start(&cluster),
                approver.start(&cluster, &kubeconfig),
            );
            let name = approver.get_name();
            let first_approval = watch.measure_approval(fleet.build_renewal(0, name));
            sleep(Duration::from_secs(2));
            let p50 = watch.measure_p50(&fleet, name);
            println!(
                "{host_count} hosts, {name}: first approval {first_approval:.2?} after the start, \
                 p50 {}, {:.1} MiB",
                format_with_ratio(p50, *floor.get_or_insert(p50)),
                process.measure_peak_memory(),
            );
        }
        is_done.store(true, Ordering::Relaxed);
    });
}

pub fn measure_failover() {
    let (cluster, fleet) = start_cluster(100);
    let (mut leader, mut watch) = (
        cluster.start_controller(&["--leader-elect"]),
        ApprovalWatch::start(&cluster),
    );
    for signal in ["KILL", "TERM"] {
        let measure_takeover = |index: u64| {
            leader.wait_for_metric("leader 1");
            let standby = cluster.start_controller(&["--leader-elect"]);
            sleep(Duration::from_millis(1500 + 300 * index));
            let signalled_at = Instant::now();
            leader.process.send_signal(signal);
            leader.process.wait_for_exit();
            leader = standby;
            watch.measure_approval(fleet.build_renewal(0, &format!("{signal}-{index}")));
            signalled_at.elapsed()
        };
        let max_time = (0..5).map(measure_takeover).max().unwrap();
        println!("from SIG{signal} to the standby's first approval, longest of 5: {max_time:.2?}");
    }
}

pub fn measure_soak(host_count: u16) {
    let (cluster, fleet) = start_cluster(host_count);
    replace_csrs(&cluster, &fleet.csrs);
    let (controller, mut watch, mut index) = (
        cluster.start_controller(&["--leader-elect"]),
        ApprovalWatch::start(&cluster),
        0,
    );
    for minute in 1..=10 {
        let started_at = Instant::now();
        while started_at.elapsed() < Duration::from_mins(1) {
            let csrs = [
                fleet.build_held_csr(index),
                fleet.build_renewal(index, &format!("churn-{index}")),
            ];
            cluster.api.create(&csrs[0]);
            watch.measure_approval(csrs[1].clone());
            send_heartbeat(&cluster, &fleet, index);
            csrs.iter().for_each(|csr| cluster.api.delete(csr));
            index += 1;
            sleep(Duration::from_millis(30));
        }
        let resident_mib = read_memory(&controller.process, "VmRSS");
        println!(
            "{host_count} hosts, minute {minute}, {} CSRs: {resident_mib:.1} MiB",
            2 * index
        );
    }
}
