//! `credentials create` and `credentials revoke`, for every host.

use crate::{approver::MeasuredProcess, setup::start_cluster, timing::measure_time};

/// kube-controller-manager fills the token Secrets. Its rate limit is raised, because that would be
/// the only result.
const MANAGER_FLAGS: [&str; 4] = [
    "--controllers=serviceaccount-token-controller",
    "--service-account-private-key-file=server.key",
    "--kube-api-qps=10000",
    "--kube-api-burst=10000",
];

pub fn measure_commands(host_counts: &[u16]) {
    println!("| hosts | command | time | peak memory |");
    for &host_count in host_counts {
        let (cluster, fleet) = start_cluster(host_count);
        let (_manager, kubeconfig) = (
            cluster.start_signer(&MANAGER_FLAGS),
            cluster.get_admin_kubeconfig(),
        );
        let directory = format!(
            "--output-directory={}",
            cluster.get_path("credentials").display()
        );
        let host_names = fleet.hosts.iter().map(|host| host.name.as_str());
        for (label, args) in [
            (
                "create --dry-run",
                vec!["create", "--all", &directory, "--dry-run"],
            ),
            ("create", vec!["create", "--all", &directory]),
            ("revoke", ["revoke"].into_iter().chain(host_names).collect()),
        ] {
            let (args, mut peak_mib) = (
                [&["credentials", "--kubeconfig", &kubeconfig], &args[..]].concat(),
                0.0,
            );
            let time = measure_time(|| {
                peak_mib = MeasuredProcess::start_one_shot(&args).measure_peak_memory();
            });
            println!("| {host_count} | {label} | {time:.2?} | {peak_mib:.1} MiB |");
        }
    }
}
