//! One pending CSR per host when the approver starts.

use std::time::{Duration, Instant};

use crate::{
    approval_watch::ApprovalWatch,
    approver::Approver,
    fleet::Fleet,
    harness::TestCluster,
    setup::{replace_csrs, start_cluster},
    timing::{compute_median, format_with_ratio},
};

const APPROVERS: [Approver; 4] = [
    Approver::Floor,
    Approver::Run,
    Approver::Approve,
    Approver::ApproveWait,
];

struct Round {
    drain_time: Duration,
    p50: Option<Duration>,
    call_count: f64,
    peak_mib: f64,
}

/// All calls that the server has answered, its own few included, other than watches.
fn count_server_calls(cluster: &TestCluster) -> f64 {
    let metrics = cluster.api.try_get("/metrics").unwrap();
    let counters = metrics
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total{") && !line.contains("WATCH"));
    counters
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

fn measure_round(cluster: &TestCluster, fleet: &Fleet, approver: Approver) -> Round {
    replace_csrs(cluster, &fleet.csrs);
    let (kubeconfig, mut watch) = (
        cluster.create_approver_kubeconfig(),
        ApprovalWatch::start(cluster),
    );
    let previous_call_count = count_server_calls(cluster);
    let (started_at, mut process) = (Instant::now(), approver.start(cluster, &kubeconfig));
    watch.wait_for_approvals(&fleet.csrs);
    let (drain_time, call_count) = (
        started_at.elapsed(),
        count_server_calls(cluster) - previous_call_count,
    );
    let p50 = (approver != Approver::Approve).then(|| watch.measure_p50(fleet, "backlog"));
    Round {
        drain_time,
        p50,
        call_count,
        peak_mib: process.measure_peak_memory(),
    }
}

pub fn measure_backlog(host_counts: &[u16], round_count: usize, peer: Option<&str>) {
    println!("| hosts | approver | drain | p50 | calls per approval | peak memory |");
    for &host_count in host_counts {
        let (cluster, fleet) = start_cluster(host_count);
        // Interleaving spreads any drift of the machine evenly. A peer may take minutes, so it runs
        // once.
        let schedule = APPROVERS.repeat(round_count);
        let schedule = schedule.into_iter().chain(peer.map(Approver::Peer));
        let rounds: Vec<_> = schedule
            .map(|approver| (approver, measure_round(&cluster, &fleet, approver)))
            .collect();
        let list_rounds = |approver| {
            rounds
                .iter()
                .filter(move |(other, _)| *other == approver)
                .map(|(_, round)| round)
        };
        let get_drain_time = |approver| {
            compute_median(
                list_rounds(approver)
                    .map(|round| round.drain_time)
                    .collect(),
            )
        };
        let get_p50 = |approver| {
            list_rounds(approver)
                .map(|round| round.p50)
                .collect::<Option<_>>()
                .map(compute_median)
        };
        for approver in APPROVERS.into_iter().chain(peer.map(Approver::Peer)) {
            let find_max = |get_value: fn(&Round) -> f64| {
                list_rounds(approver).map(get_value).fold(0.0, f64::max)
            };
            println!(
                "| {host_count} | {} | {} | {} | {:.2} | {:.1} MiB |",
                approver.get_name(),
                format_with_ratio(get_drain_time(approver), get_drain_time(Approver::Floor)),
                get_p50(approver)
                    .zip(get_p50(Approver::Floor))
                    .map_or_default(|(p50, floor)| format_with_ratio(p50, floor)),
                find_max(|round| round.call_count) / f64::from(host_count),
                find_max(|round| round.peak_mib),
            );
        }
    }
}
