//! Legitimate CSRs beside a flood of oversized ones, against the same cluster without the flood.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{
    approval_watch::ApprovalWatch,
    approver::Approver,
    fleet::Fleet,
    harness::{Flood, Process, TestCluster},
    setup::{replace_csrs, start_cluster},
    timing::format_with_ratio,
};

/// The controller has finished with the flood once its log has not grown for this long.
const LOG_IDLE_TIME: Duration = Duration::from_secs(2);

struct Measurement {
    /// From process start to the approval of a legitimate CSR that was already pending.
    first_approval: Duration,
    /// Of the legitimate CSRs that follow. `None` for `approve`.
    p50: Option<Duration>,
    peak_mib: f64,
    output: String,
}

fn wait_until_log_is_idle(process: &Process) {
    let mut previous_length = None;
    while previous_length.replace(process.read_log().len()) != previous_length {
        std::thread::sleep(LOG_IDLE_TIME);
    }
}

fn measure_approver(
    cluster: &TestCluster,
    fleet: &Fleet,
    approver: Approver,
    label: &str,
) -> Measurement {
    let label = format!("{label}-{}", approver.get_name());
    // Its name sorts after the flood's, so it is listed last.
    let (legitimate, kubeconfig) = (
        fleet.build_renewal(0, &format!("legitimate-{label}")),
        cluster.create_approver_kubeconfig(),
    );
    cluster.api.create(&legitimate);
    let mut watch = ApprovalWatch::start(cluster);
    let (started_at, mut process) = (Instant::now(), approver.start(cluster, &kubeconfig));
    watch.wait_for_approvals(&[legitimate]);
    let first_approval = started_at.elapsed();
    let p50 = (approver == Approver::Run).then(|| watch.measure_p50(fleet, &label));
    if approver == Approver::Run {
        wait_until_log_is_idle(&process.process);
    }
    Measurement {
        first_approval,
        p50,
        peak_mib: process.measure_peak_memory(),
        output: process.process.read_log(),
    }
}

/// Through the API server, which proves that it accepts them.
fn create_csrs(cluster: &TestCluster, csrs: &[Value]) {
    std::thread::scope(|scope| {
        for chunk in csrs.chunks(csrs.len().div_ceil(4)) {
            scope.spawn(|| chunk.iter().for_each(|csr| cluster.api.create(csr)));
        }
    });
}

pub fn measure_flood(flood: Flood, host_count: u16, percent: usize) {
    let (cluster, fleet) = start_cluster(host_count);
    let approvers = [Approver::Run, Approver::Approve];
    replace_csrs(&cluster, &[]);
    let baselines = approvers.map(|approver| measure_approver(&cluster, &fleet, approver, "idle"));
    // Host 1 has not joined.
    let csrs = flood.build_csrs(&fleet.hosts[1], percent);
    if flood != Flood::Siblings {
        create_csrs(&cluster, &csrs);
    }
    println!(
        "{host_count} hosts, {} CSRs in the flood; ratios are to the same command without it",
        csrs.len()
    );
    println!(
        "| approver | start to first approval | p50 | peak memory | longest line | lines | output \
         |"
    );
    for (approver, idle) in approvers.into_iter().zip(baselines) {
        // Half of these get approved, so each approver needs them anew.
        if flood == Flood::Siblings {
            replace_csrs(&cluster, &csrs);
        }
        let Measurement {
            first_approval,
            p50,
            peak_mib,
            output,
        } = measure_approver(&cluster, &fleet, approver, "flood");
        println!(
            "| {} | {} | {} | {peak_mib:.1} MiB | {} B | {} | {} kB |",
            approver.get_name(),
            format_with_ratio(first_approval, idle.first_approval),
            p50.zip(idle.p50)
                .map_or_default(|(p50, idle)| format_with_ratio(p50, idle)),
            output.lines().map(str::len).max().unwrap_or_default(),
            output.lines().count(),
            output.len() / 1000,
        );
    }
}
