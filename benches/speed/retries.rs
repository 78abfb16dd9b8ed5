//! Kubelets that have retried for a long time, until the real signer has served the newest CSR of
//! each. A kubelet discards its key after 15 minutes, so no older certificate is of any use.

use std::{
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use fixtures::{Edit, HostFixture, minutes_ago, with_condition, with_creation_time};
use rules::model::index::hash_value;
use serde_json::Value;

use crate::{
    approver::Approver,
    harness::{CSR_PATH, Process, TestCluster, wait_until},
    setup::replace_csrs,
};

const RETRY_MINUTES: i64 = 15;
const KUBECTL_LOOP: &str = "kubectl get csr -o name | xargs kubectl certificate approve";
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// kubectl approves about three CSRs a second.
const ROUND_TIMEOUT: Duration = Duration::from_mins(30);

struct Backlog {
    csrs: Vec<Value>,
    newest_names: Vec<String>,
}

/// `retry_count` copies of each of `requests`. Their names are in no order, as a kubelet's are.
fn build_backlog(requests: &[Value], retry_count: u16) -> Backlog {
    let format_name =
        |request: &Value, age: i64| format!("csr-{:016x}", hash_value(&(request.get_name(), age)));
    let build_retry = |request: &Value, age: i64| {
        with_creation_time(request.clone(), minutes_ago(RETRY_MINUTES * age))
            .with_field("metadata.name", format_name(request, age))
    };
    Backlog {
        csrs: requests
            .iter()
            .flat_map(|request| (0..retry_count.into()).map(|age| build_retry(request, age)))
            .collect(),
        newest_names: requests
            .iter()
            .map(|request| format_name(request, 0))
            .collect(),
    }
}

fn has_certificate(cluster: &TestCluster, csr_name: &str) -> bool {
    cluster.get_csr(csr_name)["status"]["certificate"].is_string()
}

/// Returns when a new signer, at its default rate, is idle with `backlog` in its cache.
fn start_signer(cluster: &TestCluster, backlog: &Backlog) -> Process {
    // Without that time, the API server rejects the signer's update.
    let probe = with_condition(HostFixture::new(9999).build_client_csr(), "Approved")
        .with_field("status.conditions.0.lastTransitionTime", minutes_ago(0));
    replace_csrs(
        cluster,
        &[&backlog.csrs[..], std::slice::from_ref(&probe)].concat(),
    );
    let signer = cluster.start_signer(&[]);
    wait_until("the signer has started", || {
        has_certificate(cluster, probe.get_name())
    });
    cluster.api.send(
        "DELETE",
        &format!("{CSR_PATH}/{}", probe.get_name()),
        &Value::Null,
    );
    signer
}

/// From the call of `start` until every newest CSR has its certificate.
fn measure_round<T>(
    cluster: &TestCluster,
    backlog: &Backlog,
    start: impl FnOnce() -> T,
) -> (Duration, T) {
    let _signer = start_signer(cluster, backlog);
    let (started_at, process) = (Instant::now(), start());
    for csr_name in &backlog.newest_names {
        while !has_certificate(cluster, csr_name) {
            assert!(
                started_at.elapsed() < ROUND_TIMEOUT,
                "{csr_name} got no certificate"
            );
            sleep(POLL_INTERVAL);
        }
    }
    (started_at.elapsed(), process)
}

fn measure_kubectl(cluster: &TestCluster, backlog: &Backlog) -> Duration {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", KUBECTL_LOOP])
        .env("KUBECONFIG", cluster.get_admin_kubeconfig())
        .env("HOME", cluster.directory.path());
    let (time, mut process) = measure_round(cluster, backlog, || Process::start(shell));
    // Killing the shell would leave its kubectl to approve the CSRs of the next round.
    while process.get_exit_code().is_none() {
        sleep(POLL_INTERVAL);
    }
    time
}

pub fn measure_retries(host_count: u16, retry_count: u16) {
    let cluster = TestCluster::start_openshift();
    let provision_start = minutes_ago(RETRY_MINUTES * i64::from(retry_count));
    let hosts: Vec<_> = (0..host_count)
        .map(|number| HostFixture {
            provision_start,
            ..HostFixture::new(number)
        })
        .collect();
    cluster.write_to_etcd(
        &hosts
            .iter()
            .flat_map(HostFixture::build_ipi_objects)
            .collect::<Vec<_>>(),
    );
    let kubeconfig = cluster.create_approver_kubeconfig();
    println!("| hosts | retries | CSRs | approver | every newest CSR is signed | speed-up |");
    let builders: [fn(&HostFixture) -> Value; 2] = [
        HostFixture::build_client_csr,
        HostFixture::build_serving_csr,
    ];
    for (kind, build_request) in ["client", "serving"].into_iter().zip(builders) {
        let backlog = build_backlog(
            &hosts.iter().map(build_request).collect::<Vec<_>>(),
            retry_count,
        );
        let kubectl_time = measure_kubectl(&cluster, &backlog);
        let print_row = |approver: &str, time: Duration| {
            let speed_up = kubectl_time.div_duration_f64(time);
            println!(
                "| {host_count} | {retry_count} | {kind} | {approver} | {time:.2?} | \
                 {speed_up:.0}x |"
            );
        };
        print_row("kubectl", kubectl_time);
        for approver in [Approver::Run, Approver::Approve] {
            let (time, mut process) =
                measure_round(&cluster, &backlog, || approver.start(&cluster, &kubeconfig));
            // This also waits for `approve` to exit.
            process.measure_peak_memory();
            print_row(approver.get_name(), time);
        }
    }
}
