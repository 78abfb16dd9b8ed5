//! The commands that only read.

use serde_json::Value;

use crate::{
    approver::MeasuredProcess,
    fleet::Fleet,
    harness::{RUNTIME, TestCluster, build_http_request, run_cli},
    setup::{list_collection_paths, replace_csrs, start_cluster},
    timing::{format_with_ratio, measure_median},
};

/// `held-0` is from an unknown requestor, so `explain` searches for the nearest hosts.
pub const READ_COMMANDS: &[&[&str]] = &[
    &["approve", "--dry-run"],
    &["hosts"],
    &["explain", "held-0"],
    &["diagnose"],
];

/// One pending CSR per host, and 50 from unknown requestors.
pub fn load_pending_csrs(cluster: &TestCluster, fleet: &Fleet) {
    let held_csrs: Vec<_> = (0..50)
        .map(|index| fleet.build_held_csr(2 * index))
        .collect();
    replace_csrs(cluster, &[&fleet.csrs[..], &held_csrs].concat());
}

/// A command that fails ends the benchmark, so that no row times an error message.
pub fn run_read_command(args: &[&str], kubeconfig: &str) {
    let output = run_cli(&[args, &["--kubeconfig", kubeconfig]].concat());
    assert!(output.code < 2, "{args:?}: {}", output.stderr);
}

pub fn measure_commands(host_counts: &[u16]) {
    println!("| hosts | command | time | peak memory |");
    for &host_count in host_counts {
        let (cluster, fleet) = start_cluster(host_count);
        load_pending_csrs(&cluster, &fleet);
        let (paths, kubeconfig) = (
            list_collection_paths(),
            cluster.create_approver_kubeconfig(),
        );
        let list_objects = |path: &String| {
            cluster
                .api
                .send_http_request(build_http_request("GET", path, &Value::Null))
        };
        let floor = measure_median(|| {
            drop(RUNTIME.block_on(futures::future::join_all(paths.iter().map(list_objects))));
        });
        println!("| {host_count} | listing | {floor:.2?} | |");
        let print_row = |label: &str, args: &[&str]| {
            let time = format_with_ratio(
                measure_median(|| run_read_command(args, &kubeconfig)),
                floor,
            );
            let mut process = MeasuredProcess::start_one_shot(
                &[args, &["--kubeconfig", &kubeconfig][..]].concat(),
            );
            println!(
                "| {host_count} | {label} | {time} | {:.1} MiB |",
                process.measure_peak_memory()
            );
        };
        READ_COMMANDS
            .iter()
            .for_each(|args| print_row(&args.join(" "), args));
        // Writes an admission record for half of the hosts.
        run_read_command(&["approve", "--controller=none"], &kubeconfig);
        print_row("history", &["history"]);
        let records = cluster.run_kubectl(&[
            "get",
            "configmaps",
            "-n",
            "kube-metal-csr-approver",
            "-o",
            "yaml",
        ]);
        print_row(
            "history --from",
            &[
                "history",
                "--from",
                &cluster.write_file("records.yaml", records),
            ],
        );
    }
}
