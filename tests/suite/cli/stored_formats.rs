//! What earlier releases stored in a cluster.

use rules::model::admission_record::{HistoryEntry, format_history_key, format_record_name};
use serde_json::{Value, json};

use crate::{fixtures::*, harness::*};

#[test]
fn a_version_1_admission_record_keeps_its_name_its_claim_and_its_history() {
    let record: Value = serde_saphyr::from_str(include_str!("../samples/admission-record-v1.yaml")).unwrap();
    assert_eq!(record.get_name(), format_record_name("openshift-machine-api/metal-0"));
    for sequence in [0, 1] {
        let text = record["data"][format_history_key(sequence)].as_str().unwrap();
        assert_eq!(
            json!(serde_json::from_str::<HistoryEntry>(text).unwrap()),
            serde_json::from_str::<Value>(text).unwrap()
        );
    }

    let (claimed, other) =
        (build_client_csr("worker-0"), with_creation_time(build_client_csr("metal-0"), after_minutes(12)));
    let objects = [HostFixture::new(0).build_host(), record, claimed.clone(), other.clone()];
    let mut command = build_command(&["approve", "--from", "-", "-o", "json"]);
    let output = CommandOutput::capture(&mut command, build_list(&objects).to_string().as_bytes());
    assert_eq!(output.get_entry(claimed.get_name())["verdict"], "approve");
    assert_eq!(output.get_entry(other.get_name())["reasons"][0]["code"], "HostAlreadyClaimed");
}
