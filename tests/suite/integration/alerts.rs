//! The chart's alert rules.

use std::process::Command;

use crate::harness::{ROOT, capture_stdout};

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_for_its_condition_and_none_for_healthy_replicas() {
    let report = capture_stdout(Command::new("promtool").current_dir(ROOT).args([
        "test",
        "rules",
        "tests/suite/samples/alerts.yaml",
    ]));
    assert!(report.contains("SUCCESS"), "{report}");
}
