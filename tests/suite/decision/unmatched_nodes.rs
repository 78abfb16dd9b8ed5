//! What the table and the wait say about a recovered Node that matches no host.

use analysis::{host_status::ClusterStatus, wait_condition::WaitCondition};
use fixtures::{
    decision::{DecisionFixture, build_client_csr_at},
    *,
};
use serde_json::{Value, json};

use crate::harness::{CommandOutput, build_command};

const ADDRESSES: [&str; 3] = ["198.51.100.1", "2001:db8:2::1", "198.51.100.2"];

#[test]
fn the_table_lists_the_addresses_that_the_kubelet_wrote() {
    let node = mark_unreachable(
        build_node("single", after_minutes(12), &ADDRESSES),
        after_minutes(1000),
    );
    let dump = build_list(&[node, build_client_csr_at("single", 2000)]).to_string();
    let mut command = build_command(&["approve", "--recover", "--host", "single", "--from", "-"]);
    let output = CommandOutput::capture(&mut command, dump.as_bytes());
    assert!(
        output.code == 0 && output.stdout.contains("198.51.100.1, 2001:db8:2::1"),
        "{output:?}"
    );
}

#[test]
fn a_wait_gives_a_recovered_node_time_for_its_serving_csr_although_it_looked_ready_before() {
    let build_ready_node = |minute| {
        let time = after_minutes(minute);
        let condition = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": time, "lastTransitionTime": time});
        build_node("single", START, &ADDRESSES).with_field("status.conditions", [condition])
    };
    let mut condition = WaitCondition::new(1);
    let mut list_messages = |objects: Vec<Value>, minute| {
        let store = DecisionFixture::new_openshift(objects)
            .with_recovery(&[], &[])
            .build_store();
        let status = condition.evaluate_status(&ClusterStatus::new(&store, after_minutes(minute)));
        status
            .missing
            .into_iter()
            .map(|missing| missing.message)
            .collect::<Vec<_>>()
    };
    list_messages(vec![build_ready_node(100)], 100);
    list_messages(
        vec![mark_unreachable(build_ready_node(100), after_minutes(100))],
        101,
    );
    // The host's clock is two minutes behind.
    let recovered = vec![
        build_ready_node(101),
        with_condition(build_client_csr_at("single", 102), "Approved"),
    ];
    // A kubelet's informer backs off for up to a minute.
    for minute in [103, 104] {
        assert_eq!(
            list_messages(recovered.clone(), minute),
            ["Node single has not requested its serving certificate yet."]
        );
    }
    assert_eq!(list_messages(recovered, 105), [""; 0]);
}
