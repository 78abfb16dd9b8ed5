//! Oversized and numerous CSRs neither block a legitimate one nor produce unbounded output. The
//! benchmark times them.

use fixtures::*;
use serde_json::Value;

use crate::harness::*;

const MAX_LOG_LINE_BYTES: usize = 4000;
/// Of one entry of `approve -o json`.
const MAX_ENTRY_BYTES: usize = 16_000;

#[test]
#[ignore = "needs an API server"]
fn a_flood_blocks_no_legitimate_csr_and_its_output_is_bounded() {
    TestCluster::start_openshift().run_cases(&[
        |cluster| check_flood(cluster, Flood::LongNames, 100, (101, 0)),
        |cluster| check_flood(cluster, Flood::Padding, 10, (5, 0)),
        |cluster| check_flood(cluster, Flood::ManySans, 33, (99, 0)),
        |cluster| check_flood(cluster, Flood::Siblings, 100, (300, 300)),
    ]);
}

/// `expected_counts` are the flood's held and approved CSRs.
fn check_flood(
    cluster: &TestCluster,
    flood: Flood,
    percent: usize,
    expected_counts: (usize, usize),
) {
    let (held_count, approved_count) = expected_counts;
    let [source, legitimate] = [0, 1].map(HostFixture::new_recent);
    cluster.create_objects([source.build_ipi_objects(), legitimate.build_ipi_objects()].concat());
    cluster.create_objects(flood.build_csrs(&source, percent));

    let controller = cluster.start_controller(&[]);
    let client = cluster.submit_csr(legitimate.build_client_csr());
    assert_eq!(
        controller.wait_for_decision(&client)["verdict"],
        "approve",
        "{flood:?}"
    );
    wait_until(&format!("every CSR of {flood:?} is decided"), || {
        let decisions = controller.list_decisions();
        let count_verdict = |verdict| {
            decisions
                .iter()
                .filter(|line| line["verdict"] == verdict)
                .count()
        };
        count_verdict("hold") >= held_count && count_verdict("approve") == approved_count + 1
    });
    let log = controller.process.read_log();
    drop(controller);

    let serving = cluster.submit_csr(legitimate.build_serving_csr());
    let output = cluster.run_cli(&["approve", "-o", "json"]);
    assert!(
        output.code == 1 && cluster.is_approved(&serving),
        "{flood:?}: {}",
        output.stderr
    );
    assert!(
        cluster.run_cli(&["hosts"]).code < 2 && cluster.run_cli(&["explain", &serving]).code == 0,
        "{flood:?}"
    );
    let entries: Vec<Value> =
        serde_json::from_value(output.parse_json()["requests"].take()).unwrap();
    assert_eq!(
        entries
            .iter()
            .filter(|entry| entry["verdict"] == "hold")
            .count(),
        held_count,
        "{flood:?}"
    );

    // A hold may be logged once before its host is claimed and once after.
    let (line_count, max_line_count) = (log.lines().count(), 2 * held_count + approved_count + 20);
    assert!(
        line_count <= max_line_count,
        "{flood:?}: {line_count} log lines"
    );
    let line_bytes = log.lines().map(str::len).max().unwrap();
    assert!(
        line_bytes < MAX_LOG_LINE_BYTES,
        "{flood:?}: a log line of {line_bytes} bytes"
    );
    let entry_bytes = entries
        .iter()
        .map(|entry| entry.to_string().len())
        .max()
        .unwrap();
    assert!(
        entry_bytes < MAX_ENTRY_BYTES,
        "{flood:?}: a report entry of {entry_bytes} bytes"
    );
}
