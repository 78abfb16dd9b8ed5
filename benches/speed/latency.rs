//! A lone CSR after an idle period, and round trips over a slow link.

use std::time::{Duration, Instant};

use fixtures::Edit;

use crate::{
    approval_watch::ApprovalWatch,
    approver::Approver,
    harness::Tunnel,
    read::{READ_COMMANDS, load_pending_csrs, run_read_command},
    setup::{replace_csrs, start_cluster},
    timing::{compute_median, format_with_ratio, measure_median},
};

const IDLE_TIME: Duration = Duration::from_secs(1);
const LONE_SAMPLE_COUNT: usize = 15;
const ROUND_TRIP: Duration = Duration::from_millis(100);

pub fn measure_lone_csrs(host_count: u16) {
    let (cluster, fleet) = start_cluster(host_count);
    let (kubeconfig, client_csrs) = (
        cluster.create_approver_kubeconfig(),
        fleet.list_client_csrs(),
    );
    let [floor, run] = [Approver::Floor, Approver::Run].map(|approver| {
        replace_csrs(&cluster, &[]);
        let (mut watch, _process) = (
            ApprovalWatch::start(&cluster),
            approver.start(&cluster, &kubeconfig),
        );
        watch.measure_approval(fleet.build_renewal(0, "warm-up"));
        let measure_pair = |index: usize| {
            let client = client_csrs[index % client_csrs.len()]
                .clone()
                .with_field("metadata.name", format!("client-{index}"));
            [
                fleet.build_renewal(index, &format!("serving-{index}")),
                client,
            ]
            .map(|csr| {
                std::thread::sleep(IDLE_TIME);
                watch.measure_approval(csr)
            })
        };
        let samples: Vec<_> = (0..LONE_SAMPLE_COUNT).map(measure_pair).collect();
        [0, 1].map(|index| compute_median(samples.iter().map(|pair| pair[index]).collect()))
    });
    println!("| hosts | CSR | floor | run |");
    for (index, kind) in ["serving", "client"].into_iter().enumerate() {
        println!(
            "| {host_count} | {kind} | {:.2?} | {} |",
            floor[index],
            format_with_ratio(run[index], floor[index])
        );
    }
}

/// Half of the hosts have a client CSR. Round trips include the TCP and TLS handshakes. CPU time
/// can overlap with the link's delay, so the true count lies between the added and the total
/// figure.
pub fn measure_round_trips(host_count: u16) {
    let (cluster, fleet) = start_cluster(host_count);
    let links =
        [Duration::ZERO, ROUND_TRIP].map(|round_trip| Tunnel::start_link(&cluster, round_trip));
    let kubeconfigs = links.each_ref().map(|link| link.write_kubeconfig(&cluster));
    let admin_kubeconfigs = links
        .each_ref()
        .map(|link| link.write_token_kubeconfig(&cluster, "admin", "admin"));
    let print_row = |label: &str, kubeconfigs: &[String; 2], measure: &dyn Fn(&str) -> Duration| {
        let [undelayed, delayed] = kubeconfigs.each_ref().map(|kubeconfig| measure(kubeconfig));
        let [added, total] = [delayed.saturating_sub(undelayed), delayed]
            .map(|time| time.div_duration_f64(ROUND_TRIP));
        println!(
            "| {host_count} | {label} | {undelayed:.2?} | {delayed:.2?} | {added:.1} | {total:.1} \
             |"
        );
    };
    println!(
        "| hosts | command | no delay | {ROUND_TRIP:?} round trip | added round trips | total \
         round trips |"
    );
    load_pending_csrs(&cluster, &fleet);
    for args in READ_COMMANDS.iter().chain([&&["history"][..]]) {
        print_row(&args.join(" "), &kubeconfigs, &|kubeconfig| {
            measure_median(|| run_read_command(args, kubeconfig))
        });
    }
    // The controller's own role may not list Deployments, so only an administrator adopts its
    // settings.
    print_row(
        "hosts, adopting settings",
        &admin_kubeconfigs,
        &|kubeconfig| measure_median(|| run_read_command(&["hosts"], kubeconfig)),
    );
    let csrs = fleet.list_client_csrs();
    for approver in [Approver::Run, Approver::Approve] {
        let measure_drain = |kubeconfig: &str| {
            replace_csrs(&cluster, &csrs);
            let mut watch = ApprovalWatch::start(&cluster);
            let (started_at, mut process) = (Instant::now(), approver.start(&cluster, kubeconfig));
            watch.wait_for_approvals(&csrs);
            let drain_time = started_at.elapsed();
            // Lets `approve` exit before the next run.
            process.measure_peak_memory();
            drain_time
        };
        let label = format!("{}, {} client CSRs", approver.get_name(), csrs.len());
        print_row(&label, &kubeconfigs, &|kubeconfig| {
            compute_median((0..3).map(|_| measure_drain(kubeconfig)).collect())
        });
    }
}
