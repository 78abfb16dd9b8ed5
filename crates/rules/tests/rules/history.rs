//! What successive approvals leave in a host's admission record.

use fixtures::{
    decision::{DecisionFixture, build_admission_record, build_client_csr_at},
    *,
};
use metal_csr_approver_rules::decision::{ApprovalResult, Attempt};
use serde_json::{Value, json};

/// The record of `metal-0`, as the API server would keep it.
#[derive(Default)]
struct Record {
    data: serde_json::Map<String, Value>,
}

impl Record {
    /// Approves `csr` by name, in a cluster that also has `objects`.
    fn approve_attempt(&mut self, csr: &Value, attempt: Attempt, objects: &[Value]) {
        let mut objects = [objects, std::slice::from_ref(csr)].concat();
        if !self.data.is_empty() {
            let record = build_admission_record("metal-0", "worker-0", 0)
                .with_field("metadata.resourceVersion", "7");
            objects.push(record.with_field("data", &self.data));
        }
        let fixture = DecisionFixture::new_with_two_hosts()
            .with_objects(objects)
            .with_recovery(&[], &[csr]);
        let store = fixture.build_observed_store();
        let Some(ApprovalResult::Approved(approved)) = store.approve_csr(csr.get_name()) else {
            panic!("{} is not approved", csr.get_name());
        };
        let mut update = approved
            .build_record_update(attempt, START, "evidence")
            .unwrap();
        assert_eq!(
            update.get_resource_version(),
            (!self.data.is_empty()).then_some("7")
        );
        assert_eq!(update.get_recovery_mut().is_none(), update.is_repeat());
        self.data.extend(
            update
                .build_data()
                .into_iter()
                .map(|(key, value)| (key, value.into())),
        );
    }

    fn approve_at(&mut self, minute: i64, objects: &[Value]) {
        self.approve_attempt(
            &build_csr("worker-0", minute),
            Attempt::NotRecorded,
            objects,
        );
    }

    fn get_value(&self, key: &str) -> Option<Value> {
        serde_json::from_str(self.data.get(key)?.as_str()?).ok()
    }

    /// The CSR of each `admission-N`.
    fn list_admissions(&self) -> Vec<Value> {
        (0..9)
            .filter_map(|number| {
                Some(self.get_value(&format!("admission-{number}"))?["csr"].clone())
            })
            .collect()
    }
}

fn build_csr(node: &str, minute: i64) -> Value {
    build_client_csr_at(node, minute).with_field("metadata.name", format!("csr-{minute}"))
}

fn build_unreachable_node(since_minute: i64) -> [Value; 1] {
    [mark_unreachable(
        build_node("worker-0", after_minutes(12), &[]),
        after_minutes(since_minute),
    )]
}

#[test]
fn retries_evict_no_admission() {
    let mut record = Record::default();
    record.approve_at(11, &[]);
    for index in 0..20 {
        record.approve_at(2000 + 100 * index, &build_unreachable_node(1000));
    }
    assert_eq!(record.list_admissions(), ["csr-11", "csr-3900"]);
    assert_eq!(record.get_value("approval-4").unwrap()["sequence"], 20);
}

#[test]
fn the_last_eight_admissions_are_kept() {
    let mut record = Record::default();
    for index in 1..=9 {
        record.approve_at(1000 * index, &build_unreachable_node(1000 * index - 1));
    }
    assert_eq!(
        record.list_admissions(),
        [9, 2, 3, 4, 5, 6, 7, 8].map(|index| format!("csr-{index}000"))
    );
}

#[test]
fn an_admission_keeps_its_latest_created_csr_whatever_the_order_of_approval() {
    let mut record = Record::default();
    for minute in [20, 30, 25] {
        record.approve_at(minute, &[]);
    }
    assert_eq!(record.list_admissions(), ["csr-30"]);
    let claim = record.get_value("claim").unwrap();
    assert_eq!(
        [&claim["csrCreated"], &claim["sequence"]],
        [&json!(after_minutes(30)), &json!(2)]
    );
}

#[test]
fn without_a_node_any_sign_of_a_join_starts_an_admission() {
    let count_admissions = |csr: Value, objects: &[Value]| {
        let mut record = Record::default();
        record.approve_at(11, &[]);
        record.approve_attempt(&csr, Attempt::NotRecorded, objects);
        record.list_admissions().len()
    };
    assert_eq!(count_admissions(build_csr("worker-0", 71), &[]), 1);
    assert_eq!(count_admissions(build_csr("worker-0", 72), &[]), 2);
    assert_eq!(
        count_admissions(
            build_csr("worker-0", 20),
            &[build_serving_csr("worker-0", &["worker-0"])]
        ),
        2
    );
    assert_eq!(count_admissions(build_csr("metal-0", 20), &[]), 2);
    let reinstalled = HostFixture {
        provision_start: after_minutes(15),
        ..HostFixture::new(0)
    };
    assert_eq!(
        count_admissions(build_csr("worker-0", 20), &reinstalled.build_ipi_objects()),
        2
    );
}

#[test]
fn a_second_attempt_adds_no_entry() {
    let (mut record, csr) = (Record::default(), build_csr("worker-0", 11));
    record.approve_attempt(&csr, Attempt::NotRecorded, &[]);
    record.approve_attempt(&csr, Attempt::NotRecorded, &[]);
    record.approve_at(12, &[]);
    record.approve_attempt(&csr, Attempt::Recorded, &[]);
    assert_eq!(record.get_value("claim").unwrap()["sequence"], 1);
    assert_eq!(record.list_admissions(), ["csr-12"]);
}

#[test]
fn the_last_entry_of_a_record_without_admissions_becomes_one() {
    let mut record = Record::default();
    for minute in [11, 12] {
        record.approve_at(minute, &[]);
    }
    record.data.retain(|key, _| !key.starts_with("admission"));
    record.approve_at(2000, &build_unreachable_node(1000));
    assert_eq!(record.list_admissions(), ["csr-12", "csr-2000"]);
}
